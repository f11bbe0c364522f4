"""What somebody types, as a redacted recording holds it.

A typed value often lacks the cue that gave it away in the conversation: `--expected 12345678`. So each part of the
text is also tried as a value of every kind, and is replaced if the recording holds that pseudonym.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from ...errors import InputError
from ...model import Scope
from ...store import Graph, Recording
from ...store.redactions import Scheme
from ...text import PSEUDONYM, terms
from ..policy import Redaction
from .found import Found, compact
from .leaves import edited
from .pseudonyms import Key
from .schemes import redaction_of

if TYPE_CHECKING:
    from .redactor import Redactor

_MOST_USERS = 2000
"""Whose words are looked through, for a text that is about nobody in particular."""
_LONGEST_LOOKED_UP = 2000
_NUMBER = re.compile(r"\d(?:\W{0,2}\d){2}|[^\W\d]\d|\d[^\W\d]{3}")


def as_recorded(recording: Recording, user: str | None = None) -> Callable[[str], str]:
    """For a user's id, a question, an expected answer or a word to look for. `user` is whom the texts are about.

    It changes nothing for a recording that is not redacted. It raises InputError for a text that needs the key, if
    that is missing.
    """
    queries = Queries(recording.graph, user)
    return lambda text: text if queries.is_a_user(text) else queries.text(text)


class Queries:
    def __init__(self, graph: Graph, user: str | None = None) -> None:
        self._graph, self._user = graph, user
        self._schemes: Sequence[Scheme] = graph.redactions()

    @property
    def is_redacted(self) -> bool:
        return bool(self._schemes)

    def is_a_user(self, text: str) -> bool:
        """A plain name that serves as an id is kept, even where the same name in a sentence is not."""
        if not (self.is_redacted and text) or self._redactor.find(text, "id"):
            return False
        return next(self._graph.operations.newest(scope=Scope(text)), None) is not None

    def id(self, text: str) -> str:
        """Of a user, an agent or a session."""
        return self._replaced(text, self._redactor.find(text, "id")) if self.is_redacted else text

    def text(self, text: str) -> str:
        if not self.is_redacted:
            return text
        found = [each for each in self._redactor.find(text) if not self._is_held_in_the_clear(text, each)]
        held = [each for each in self._spellings(text) if self._is_held_as_a_pseudonym(text, each)]
        found = held + [each for each in found if not any(h.start <= each.start and each.end <= h.end for h in held)]
        replaced = self._replaced(text, found)
        self._refuse_doubtful(PSEUDONYM.sub(" ", replaced))
        return replaced

    @cached_property
    def _key(self) -> Key | None:
        return Key.given()

    @cached_property
    def _redaction(self) -> Redaction:
        """As much of it as this process can apply."""
        from .names import installed_model

        scheme = self._schemes[-1]
        redaction = redaction_of(scheme, self._key) if self._key else Redaction(scheme.detectors)
        try:
            if self._key and "names" in scheme.detectors and installed_model():
                return redaction
        except InputError:
            pass
        return Redaction(tuple(name for name in scheme.detectors if name != "names"), redaction.patterns)

    @cached_property
    def _redactor(self) -> Redactor:
        from .redactor import Redactor  # Late, since the detectors are slow to import.

        return Redactor(self._redaction, self._key or Key(""))

    @cached_property
    def _users(self) -> list[str | None]:
        return [None, *([self._user] if self._user else self._graph.operations.users(_MOST_USERS))]

    @cached_property
    def _holds(self) -> Callable[[str], bool]:
        corpus = self._graph.statements.corpus(self._users)
        return lambda text: bool(found := terms(text)) and all(corpus.frequencies(found).values())

    def _replaced(self, text: str, found: Sequence[Found]) -> str:
        if not found:
            return text
        if not (key := self._key):
            raise _needs_the_key()
        return edited(text, [(each.start, each.end, key.pseudonym(each.kind, each.value)) for each in found])

    def _spellings(self, text: str) -> Iterator[Found]:
        from .earlier import spellings
        from .numbers import KINDS

        if not self._key or len(text) > _LONGEST_LOOKED_UP:
            return
        scheme = self._schemes[-1]
        worded = [kind for kind in ("secret", "name") if f"{kind}s" in scheme.detectors]
        yield from spellings(text, [*KINDS, *worded, *map(compact, scheme.patterns)])

    def _is_held_as_a_pseudonym(self, text: str, found: Found) -> bool:
        if not (self._key and self._holds(self._key.pseudonym(found.kind, found.value))):
            return False
        # That somebody is called Will does not make a name of "will".
        written = text[found.start : found.end]
        return not (written.isalpha() and written.islower() and self._holds(written))

    def _is_held_in_the_clear(self, text: str, found: Found) -> bool:
        """The model missed this name when it was said, or the value is from before redaction began."""
        may_be = found.kind == "name" or any(scheme.earlier_calls for scheme in self._schemes)
        return may_be and self._holds(text[found.start : found.end])

    def _refuse_doubtful(self, rest: str) -> None:
        """A word that the recording lacks may be there as a pseudonym that this process could not look up."""
        scheme = self._schemes[-1]
        blind = not self._key or len(self._users) > _MOST_USERS
        lacks_names = "names" in scheme.detectors and "names" not in self._redaction.detectors
        for word in rest.split() if blind or lacks_names else ():
            is_a_name = "names" in scheme.detectors and word[0].isupper()
            may_be_a_value = is_a_name or (blind and _NUMBER.search(word)) or (scheme.patterns and not self._key)
            if may_be_a_value and terms(word) and not self._holds(word):
                if not self._key:
                    raise _needs_the_key()
                raise InputError(
                    "This recording is redacted, and has too many users to look this text up for all. Name the user."
                    if blind
                    else "This recording has its names redacted, and the text may hold one that is new to it. "
                    'Install Presidio with `pip install ".[presidio]"` in memtap\'s source folder, and a spaCy model.'
                )


def _needs_the_key() -> InputError:
    return InputError(
        "This recording is redacted, and the text that you gave may hold a value that it knows only by a pseudonym. "
        "Set MEMTAP_REDACTION_KEY or MEMTAP_REDACTION_KEY_FILE, or give the pseudonym as `memtap show` prints it."
    )
