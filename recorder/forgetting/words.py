"""What the users said, and which of it nobody else did.

Phrase   a sentence of theirs, or a long stretch of one. Where a distinctive one stands, their text does
Window   a few words in a row. It finds the parts of a text that is known to have leaked, however it was cut
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

from ...attribution.judges.grammar import ENGLISH
from ...interceptors import is_transcript_query
from ...model import END_OF_TIME, Embedding, Micros, ModelCall, Search
from ...store.ownership import Said
from ...text import key, plain, sentences, term, words
from .calls import Calls

Run = tuple[str, ...]

WINDOW = 4
_SHORTEST_PHRASE, _TELLING_WORDS = 3, 2
"""Anybody may say less."""
_LONGEST_PHRASE, _STRIDE = 8, 4
_SUPPLIED = ("system", "tool", "document")
"""Roles of texts that the agent put into a prompt. Nobody said them there."""
_SAY_NOTHING = ENGLISH | {"assistant", "human", "system", "ai"}
_MADE = ("memory", "candidate", "summary")


def is_telling(word: str) -> bool:
    return word not in _SAY_NOTHING and (len(word) > 1 or not word.isascii() or word.isdigit())


def telling_terms(run: Sequence[str]) -> set[str]:
    return {term(word) for word in set(run) if is_telling(word)}


def windows(run: Sequence[str], size: int = WINDOW) -> Iterator[Run]:
    return zip(*(run[start:] for start in range(size)), strict=False)


class Source:
    """One of their texts."""

    __slots__ = ("at", "role", "text", "user")

    def __init__(self, text: str, user: str, role: str, at: Micros) -> None:
        self.text, self.user, self.role, self.at = text, user, role, at


class Words:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self.texts: dict[str, Source] = {}
        """By their plain form."""
        self.terms: set[str] = set()
        self.shared: set[Run] = set()
        """Their windows that somebody else came by in their own right."""
        self.common_terms: set[str] = set()
        """Their terms that somebody else said, or that the agent's instructions have."""
        self.said_by: defaultdict[str, set[str]] = defaultdict(set)
        """Their terms that each other user said."""
        self.naming: set[str] = set()
        """The words of their ids that others use."""
        self._phrases: dict[Run, Source] = {}
        self._openings: defaultdict[Run, set[int]] = defaultdict(set)
        """The lengths of the phrases that begin with each few words."""
        self._others_texts: set[int] = set()
        self._collect()
        self._subtract_others()

    def phrases_in(self, run: Run) -> list[Run]:
        if self._openings.keys().isdisjoint(windows(run, _SHORTEST_PHRASE)):
            return []
        return [
            phrase
            for start, opening in enumerate(windows(run, _SHORTEST_PHRASE))
            for length in self._openings.get(opening, ())
            if (phrase := run[start : start + length]) in self._phrases
        ]

    def source_of(self, phrase: Run) -> Source:
        return self._phrases[phrase]

    def only_theirs(self, text: str) -> Source | None:
        """The whole text, however short."""
        source = self.texts.get(plain(text))
        return source if source and not self.is_anothers(text) and telling_terms(words(text)) else None

    def is_anothers(self, text: str) -> bool:
        return key(plain(text)) in self._others_texts

    def _collect(self) -> None:
        calls, instructions = self._calls, set[str]()
        for said in calls.graph.ownership.statements():
            if (user := calls.author_of(said)) in calls.users and said.role not in ("system", "document"):
                self._add(said.text, user or "", said.role, said.at)
        for version in calls.memories:
            head = calls.heads.get(version.written_by or "")
            user = calls.speaker_of(version.written_by) or version.user or ""
            self._add(version.text or "", user, "memory", head.started_at if head else 0)
            self.terms |= telling_terms(words(" ".join(map(str, version.fields.values()))))
        for head in calls.heads.values():
            if (user := calls.speaker_of(head.id)) in calls.users and head.kind in ("retrieve", "embed", "extract"):
                match calls.graph.operations[head.id].detail:
                    case Search(query=str(text), while_adding=False) | Embedding(text=str(text)):
                        if not is_transcript_query(text):
                            self._add(text, user or "", "query", head.started_at)
                    case ModelCall(messages=messages):
                        instructions.update(message.text for message in messages if message.role == "system")
                    case _:
                        pass
        for line in {line for text in instructions for line in text.splitlines()}:
            if not self.phrases_in(run := tuple(words(line))):
                self.common_terms |= telling_terms(run) & self.terms

    def _add(self, text: str, user: str, role: str, at: Micros) -> None:
        if known := self.texts.get(plain(text)):
            known.at, known.role = min(known.at, at), role if known.role == "query" else known.role
            return
        source = self.texts[plain(text)] = Source(text, user, role, at)
        self.terms |= telling_terms(words(text))
        for sentence in map(tuple, map(words, sentences(text))):
            last = max(0, len(sentence) - _LONGEST_PHRASE)
            for phrase in (sentence[start : start + _LONGEST_PHRASE] for start in (*range(0, last, _STRIDE), last)):
                if len(phrase) >= _SHORTEST_PHRASE and len(telling_terms(phrase)) >= _TELLING_WORDS:
                    self._phrases.setdefault(phrase, source)
                    self._openings[phrase[:_SHORTEST_PHRASE]].add(len(phrase))

    def _subtract_others(self) -> None:
        """In the order of recording, since what a model says after a leak is no longer its user's own."""
        calls, leaks = self._calls, _Leaks()
        for search, text in (each for found in calls.leaked.values() for each in found):
            if (user := calls.user_of(search.id)) or calls.graph.links.out_of(search.id):
                leaks.add(user, text, search.ended_at)
        runs = [tuple(words(source.text)) for source in self.texts.values()]
        own = {window for run in runs for window in windows(run, min(WINDOW, len(run)))}
        id_words = {word for user in calls.users for word in words(user)}
        common: set[Run] = set()
        for said in chain(calls.graph.ownership.statements(), self._others_queries()):
            if (user := calls.author_of(said)) in calls.users:
                continue
            run = tuple(words(said.text))
            phrases = set(self.phrases_in(run)) - common
            if copied := [self._phrases[each] for each in phrases if self._is_copied(said, user, each, leaks)]:
                for source in copied:
                    leaks.add(user, source.text, said.at)
                continue
            if user is None and said.role not in ("assistant", "memory", *_SUPPLIED):
                continue  # It may be their own.
            common |= phrases
            is_speech = said.role == "user"
            found = own.intersection(each for size in range(1, WINDOW + 1) for each in windows(run, size))
            self.shared.update(each for each in found if is_speech or not leaks.reached(user, each, said.at))
            if is_speech or not leaks.reached(user, run, said.at):
                self._others_texts.add(said.digest)
            if is_speech or said.role in _SUPPLIED:
                self.common_terms |= (terms := telling_terms(run) & self.terms)
                self.naming |= id_words.intersection(run)
                if user and is_speech:
                    self.said_by[user] |= terms
        for phrase in common:
            del self._phrases[phrase]

    def _others_queries(self) -> Iterator[Said]:
        for head in self._calls.heads.values():
            if head.kind == "retrieve" and (user := self._calls.user_of(head.id)) and user not in self._calls.users:
                search = self._calls.graph.operations[head.id].detail
                if isinstance(search, Search) and (text := search.query) and not search.while_adding:
                    yield Said(head.id, head.kind, "query", text, key(plain(text)), head.started_at, user, user, False)

    def _is_copied(self, said: Said, user: str | None, phrase: Run, leaks: _Leaks) -> bool:
        """The phrase came into this statement from them, or it is theirs under no name."""
        source = self._phrases[phrase]
        if said.role == "user":
            return user is None or (source.role in _MADE and "\n" in said.text and said.at > source.at)
        if said.role in _SUPPLIED:
            return said.at > source.at
        if user is None:  # A reply that they got too may be the agent's stock phrase, and a memory a shared document.
            is_stock = said.role == "assistant" and source.role == "assistant"
            return not (is_stock or (said.role == "memory" and said.at < source.at))
        return leaks.reached(user, phrase, said.at)


class _Leaks:
    """When each window first reached each user."""

    def __init__(self) -> None:
        self._since: dict[tuple[str | None, Run], Micros] = {}

    def add(self, user: str | None, text: str, at: Micros) -> None:
        run = words(text)
        for window in (each for size in range(1, WINDOW + 1) for each in windows(run, size)):
            self._since[user, window] = min(at, self._since.get((user, window), at))

    def reached(self, user: str | None, run: Run, at: Micros) -> bool:
        parts = windows(run, min(WINDOW, len(run)))
        return all(self._since.get((user, part), END_OF_TIME) <= at for part in parts)
