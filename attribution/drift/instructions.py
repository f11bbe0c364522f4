"""An extractor's standing instructions: what is left of its prompts without dates, messages and memories.

A prompt is cut into phrases. Those of the call's known input go at once. Input that no interceptor could mark gives
itself away over many calls: it is rare, or one user's, or it comes and goes.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, pairwise

from ...model import Extraction, ModelCall, Value
from ...text import words

Phrases = frozenset[str]

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_MOMENT = re.compile(
    r"\d{4}[-/年]\d\d?[-/月]\d\d?[T日]?|\b\d\d?[/.]\d\d?[/.]\d{2,4}"
    r"|(?<!\d)\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m\b|Z|[+-]\d\d:?\d\d)?"
    rf"|\b(?:{_DAY} (?:of )?{_MONTH}|{_MONTH}(?: {_DAY})?),? \d{{4}}|\b{_MONTH} {_DAY}\b|\b{_DAY} {_MONTH}\b"
    r"|\b(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tue|wed|thu|fri|sat|sun)\b,?",
    re.IGNORECASE,
)
_BREAK = re.compile(r"""[.:!?](?:\s|$)|[。：！？"\[\]{}\t]|\\[nt"]|(?<!\w)'|'(?!\w)""")
_BULLET = re.compile(r"^[\s#*•-]*(?:\d+\)\s)?")
_DISTINCT_CHARS = 20
"""A shorter message may also stand in the instructions by chance."""
_LEAST_WORDS = 2
_LEAST_CALLS = 3
_STAYS = 0.65
"""How often a standing phrase of a homemade prompt is there again in the next call. Three calls in a row reach it."""


class Prompt(Value, frozen=True):
    opening: str
    """Its first phrase, which tells one homemade prompt from another."""
    phrases: Phrases
    proposed: Phrases = frozenset()
    """Those of the reply's candidates, which a later prompt may show as memories."""
    shows_memories: bool = False


class PromptReader:
    """Thousands of prompts leave the same phrases, which are kept once."""

    def __init__(self) -> None:
        self._kept: dict[tuple[Phrases, Phrases], Phrases] = {}
        self._of_line = lru_cache(4096)(_phrases_in)
        self._of_text = lru_cache(64)(self._phrases)

    def read(self, call: ModelCall, extraction: Extraction) -> Prompt:
        given = [message.text for message in (*extraction.new, *extraction.earlier)]
        if len(call.messages) == 1 and given == [call.messages[0].text]:  # Orders and input were not told apart.
            given = []
        orders = "\n".join(message.text for message in call.messages if message.role == "system")
        rest = "\n".join(message.text for message in call.messages if message.role != "system")
        rest, uncut = _without(rest, [*given, *extraction.existing, *extraction.facts])
        parts = self._of_text(orders), self._phrases(rest) - self._phrases(uncut)
        if parts not in self._kept:
            self._kept[parts] = parts[0] | parts[1]
        if not extraction.homemade:
            return Prompt("", self._kept[parts], shows_memories=bool(extraction.existing))
        opening = next((phrase for line in (orders or rest).splitlines() for phrase in self._of_line(line)), "")
        return Prompt(opening, self._kept[parts], self._phrases("\n".join(c.text for c in extraction.candidates)))

    def _phrases(self, text: str) -> Phrases:
        return frozenset(chain.from_iterable(map(self._of_line, text.splitlines())))


def _without(prompt: str, texts: Iterable[str]) -> tuple[str, str]:
    """The prompt less these texts, and those that could not be cut out. Cutting is far faster than phrasing."""
    uncut: list[str] = []
    for text in sorted(set(texts), key=len, reverse=True):
        if len(text) >= _DISTINCT_CHARS and text in prompt:
            prompt = prompt.replace(text, "\n")
        else:
            uncut.append(text)
    return prompt, "\n".join(uncut)


def _phrases_in(line: str) -> tuple[str, ...]:
    parts = (" ".join(_BULLET.sub("", part).split()) for part in _BREAK.split(_MOMENT.sub(" ", line)))
    # Escaped text is input that was quoted as JSON.
    return tuple(part for part in parts if "\\u" not in part and len(words(part)) >= _LEAST_WORDS)


def standing(prompts: Sequence[Prompt], users: Sequence[str | None], *, homemade: bool) -> list[Phrases]:
    """The instructions in each of one job's prompts, which are in order of time."""
    fixed = _shared(prompts, users)
    if homemade:
        fixed &= _staying(prompts)
        fixed.difference_update(*(prompt.proposed for prompt in prompts))
    instructions = {phrases: phrases & fixed for phrases in {prompt.phrases for prompt in prompts}}
    kept = {phrases: phrases for phrases in instructions.values()}
    return [kept[instructions[prompt.phrases]] for prompt in prompts]


def _shared(prompts: Sequence[Prompt], users: Sequence[str | None]) -> set[str]:
    """Phrases of several calls, and of several users if there are several."""
    users_of: defaultdict[Phrases, list[str | None]] = defaultdict(list)
    for prompt, user in zip(prompts, users, strict=True):
        users_of[prompt.phrases].append(user)
    calls, first_user, shared = Counter[str](), dict[str, str | None](), set[str]()
    alone = len(set(users) - {None}) < 2
    for phrases, theirs in users_of.items():
        known = set(theirs) - {None}
        for phrase in phrases:
            calls[phrase] += len(theirs)
            if alone or len(known) > 1 or any(first_user.setdefault(phrase, user) != user for user in known):
                shared.add(phrase)
    return {phrase for phrase in shared if calls[phrase] >= _LEAST_CALLS}


def _staying(prompts: Iterable[Prompt]) -> set[str]:
    alike: defaultdict[str, list[Phrases]] = defaultdict(list)
    for prompt in prompts:
        alike[prompt.opening].append(prompt.phrases)
    seen = Counter(phrase for run in alike.values() for phrases in run for phrase in phrases)
    again = Counter(phrase for run in alike.values() for one, other in pairwise(run) for phrase in one & other)
    return {phrase for phrase, count in again.items() if count >= _STAYS * seen[phrase]}
