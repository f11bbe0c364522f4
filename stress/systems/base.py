"""What a memory system offers, and what it is given."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

Conversation = list[dict[str, str]]
"""Messages in OpenAI's shape: each has a `role` and a `content`."""


@dataclass(frozen=True)
class Service:
    """An OpenAI-compatible API, behind the proxy."""

    url: str
    """The base URL, to which a client adds /chat/completions or /embeddings."""
    model: str
    key: str = field(repr=False)
    """Good only at `url`, and only for this run. The endpoint's own key is added on the way."""


@dataclass(frozen=True)
class Setup:
    """For a constructor that has a parameter named `setup`. A resumed run gives the same user and folder."""

    user: str
    """New for each store, and valid as a collection's name. Touch nothing that is not filed under it."""
    folder: Path
    """For the system's files: empty at first, and kept beside the recording."""
    llm: Service
    """The system's own model, which need not be the one that answers."""
    embedder: Service
    target: str | None = None
    """The proxied address, with no path, of the server in `--system NAME=URL`. None if no server was named."""

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """One vector for each text. Calls that fail have been tried again before this raises."""
        from .calls import embed

        return embed(self.embedder, texts)

    def width(self) -> int:
        """Of the embedder's vectors. It costs one call."""
        return len(self.embed(["width"])[0])

    def chat(self, messages: Conversation) -> str:
        """The reply of the system's own model."""
        from .calls import chat

        return chat(self.llm, messages)


class System(Protocol):
    """One instance is one store. It lives in a child process, and is called from one thread.

    Two more methods are called where they exist: `finalize()` after the last conversation, for a system that buffers
    or consolidates, and `close()` at the end. Let errors rise: a call that raises is never scored. A system that comes
    back empty in a resumed run is told everything again, so it need not keep anything on disk.
    """

    def store_conversation(self, conversation: Conversation) -> object:
        """Returns once the conversation can be searched for, or is buffered until `finalize`."""
        ...

    def retrieve_memories(self, query: str, conversation: Conversation, k: int) -> Sequence[str] | str:
        """The best `k` memories, best first. `conversation` is what precedes the query: nothing, in these tasks."""
        ...

    def get_all_memories(self) -> Sequence[str]:
        """The text of every live memory of this user."""
        ...
