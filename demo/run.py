"""Starts the backends, the proxy and the agent, and plays the stories through them."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

from ..address import Address, Server
from ..errors import InputError
from ..store.database import exists
from . import stand_in
from .loopback import serving
from .openai_server import OpenAIServer
from .processes import chroma_server, finance_agent, memtap_proxy
from .stories import Story

_CLIENTS = {"chromadb": "chromadb", "mem0": "mem0ai", "openai": "openai"}
"""The packages of the `demo` extra, by the names that they are imported under."""


@dataclass(frozen=True)
class Model:
    endpoint: str | None = None
    """An OpenAI-compatible base URL; None for the stand-in."""
    name: str = "stand-in"
    embedding_name: str = "stand-in-embedding"
    key: str = field(default="no-key-needed", repr=False)


def require_clients() -> None:
    if missing := [package for module, package in _CLIENTS.items() if find_spec(module) is None]:
        raise InputError(
            f"The demo's agent needs {', '.join(missing)}. Install the demo extra: pip install 'memtap[demo]' "
            "(from a clone: pip install '.[demo]')."
        )


def unused_path(wanted: Address) -> Address:
    """`wanted`, or a name beside it if that is taken: the demo never writes to an existing recording."""
    endings = itertools.chain(["demo"], (f"demo-{n}" for n in itertools.count(2)))
    if isinstance(wanted, Server):
        schemas = (replace(wanted, name=f"{wanted.name[:36]}_{ending.replace('-', '_')}") for ending in endings)
        return next(each for each in itertools.chain([wanted], schemas) if not exists(each))
    if wanted.is_dir():
        raise InputError(f"{wanted} is a folder. Give --db the path of a file to create.")
    if not wanted.parent.is_dir():
        raise InputError(f"The folder {wanted.parent} does not exist. Create it, or give --db another path.")
    present = [path.name for path in wanted.parent.iterdir()]

    def is_free(path: Path) -> bool:
        return not any(name == path.name or name.startswith((f"{path.name}-", f"{path.name}.")) for name in present)

    others = (wanted.with_name(f"{wanted.stem}-{ending}.db") for ending in endings)
    return next(filter(is_free, itertools.chain([wanted], others)))


def play(stories: Sequence[Story], model: Model, db: Address) -> list[str]:
    """Records the stories into `db`, and returns the agent's answer to each one's question."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="memtap-demo-")))
        endpoint = model.endpoint or stack.enter_context(serving(OpenAIServer(stand_in.chat, stand_in.embed))) + "/v1"
        chroma = stack.enter_context(chroma_server(folder))
        proxy = stack.enter_context(memtap_proxy(db, {"llm": endpoint, "chroma": chroma}, folder))
        chat = stack.enter_context(finance_agent(agent_variables(model, f"{proxy}/llm", f"{proxy}/chroma"), folder))
        return [[chat(story.user, message) for message in story.messages][-1] for story in stories]


def agent_variables(model: Model, llm_url: str, chroma_url: str) -> dict[str, str]:
    return {
        "OPENAI_BASE_URL": llm_url,
        "OPENAI_API_KEY": model.key,
        "CHAT_MODEL": model.name,
        "EMBEDDING_MODEL": model.embedding_name,
        "CHROMA_URL": chroma_url,
    }
