"""From an exchange to the one that may be stored under redaction."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace
from xxhash import xxh3_128_digest

from ...interceptors.vectors import STAND_IN
from ...model import Exchange, Micros
from ...text import PSEUDONYM
from ..policy import Redaction
from . import credentials, names, numbers, opaque
from .earlier import Earlier
from .found import Detector, Found, Text
from .leaves import Edit
from .patterns import Pattern
from .pseudonyms import Key
from .recall import LINGERS, Recall
from .rewriting import KEY, NUMBER, SEGMENT, Rewriter
from .vectors import body_without_vectors, without_vectors

_PROTOCOL_FIELD = re.compile(
    r"role|type|model|(?:finish|stop|done)_?reason|system_fingerprint|(?:created|updated)(?:_?at)?|timestamp"
    r"|traceparent|date|server|accept.*|content-.*|.*request-?id|.*rate-?limit.*|(?:openai|anthropic)-.*",
    re.IGNORECASE,
)
"""These are treated as ids are, so that no cue and no remembered name can change them."""
_LONGEST_ID = 3
"""In spaces. A sentence under a name such as `user` is no id."""
_ID_FIELD = re.compile(
    r"(?:.*[_.-])?(?:ids?|uuid|user)|.*[a-z]Ids?|x-memtap-.*|user-agent|collection(?:_name)?|tenant|database|points"
)
_NUMBER_KINDS = {"phone": "phone", "card": "card", "bank": "bank", "national_id": "id"}
_PERSONAL_ID_FIELD = re.compile(r"(?i)(?:national|tax|passport|medicare|medicaid)[_-]?id")
_HEX = "[0-9a-fA-F]"
_KEPT_WHOLE = re.compile(
    rf"(?P<made>{PSEUDONYM.pattern}|{STAND_IN.pattern}|\[redacted\])"
    rf"|00-{_HEX}{{32}}-{_HEX}{{16}}-0.|{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}|(?<!{_HEX}){_HEX}{{32,}}"
    r"|\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?",
    re.IGNORECASE,
)
"""No part of a pseudonym, a trace's id, a UUID, a hash or a time is a value of its own."""
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")
_SPOKEN = frozenset({"content", "text", ""})
"""The fields in which one turn of a conversation follows another."""
_HANDED_ON = _SPOKEN | {"input", "prompt", "query", "query texts", "q", "message", "messages"}
"""Those in which a message reaches an embedder or a memory, without the question that it answers."""
_OPEN_QUESTIONS = 16
_SENTENCE_END = re.compile(r"[.!?]\s+|\n")
_QUESTION_CHARS = 120
_ANSWER_CHARS = 80
"""A text this short may be no more than the answer to the question before it."""
_CACHED_TEXTS, _SHORT_CHARS, _MOST_CACHED = 20_000, 64, 64


class _Reading(NamedTuple):
    """What is known of a text with no memory of others."""

    found: tuple[Found, ...]
    numbers: tuple[Found, ...]
    """All that could be one."""


class Redactor:
    """For one thread. `earlier` are the pseudonyms that the recording already holds."""

    def __init__(self, redaction: Redaction, key: Key, earlier: Collection[str] = ()) -> None:
        self._key, self._recall = key, Recall()
        if "names" in (chosen := redaction.detectors):
            names.installed_model()
        by_name: dict[str, Detector] = {
            "email": credentials.emails,
            "secrets": credentials.secrets,
            "names": names.names,
        }
        patterns = [Pattern(*named) for named in redaction.patterns.items()]
        self._earlier = Earlier(key, earlier)
        self._detectors: list[Detector] = [
            *patterns,
            opaque.encoded,
            *(by_name[name] for name in by_name if name in chosen),
        ]
        kinds = [kind for name, kind in _NUMBER_KINDS.items() if name in chosen]
        self._numbers = numbers.Numbers(kinds)
        self._detectors.append(self._numbers)
        self._has_patterns = bool(patterns)
        self._readings: dict[Text | bytes, _Reading] = {}
        self._question = ""
        self._asked: list[str] = []
        self._open: dict[str, Micros] = {}
        """Until when each of the models' latest questions for a value waits for an answer, oldest first."""

    def recognise(self, earlier: Collection[str]) -> None:
        """In place of those that it was given before."""
        self._earlier = Earlier(self._key, earlier)
        self._readings.clear()

    def exchange(self, exchange: Exchange) -> Exchange:
        exchange = without_vectors(opaque.without_unreadable(exchange), self._key.digest("vectors"))
        exchange = opaque.without_tokens(exchange, self._key)
        self._recall.begin_call(now := exchange.ended_at)
        self._open = {question: until for question, until in self._open.items() if until > now}
        learnt, redacted = self._recall.learnt, self._rewritten(exchange)
        if self._recall.learnt != learnt:
            # A value that a cue gave away late in the call may stand bare earlier in it.
            redacted = self._rewritten(exchange)
        self._await_answers(now + LINGERS)
        return redacted

    def _rewritten(self, exchange: Exchange) -> Exchange:
        """The response comes last and alone, which leaves its questions in `_asked`."""
        rest = self._rewriter().exchange(replace(exchange, response_body=b""))
        content_type = exchange.response_headers.get("content-type", "")
        return replace(rest, response_body=self._rewriter().body(exchange.response_body, content_type, may_stream=True))

    def _await_answers(self, until: Micros) -> None:
        """Whose answer a message is cannot be told here, so everybody's counts."""
        for question in self._asked:
            if numbers.cue_in(question) or credentials.is_asked_for(question):
                self._open.pop(question, None)
                self._open[question] = until
        self._open = dict(list(self._open.items())[-_OPEN_QUESTIONS:])

    def is_clean(self, response: bytes) -> bool:
        """It holds no value. Its vectors do not count."""
        response = body_without_vectors(response)
        self._recall.begin_call(0)
        return self._rewriter().body(response, may_stream=True) == response

    def find(self, text: str, field: str = "") -> list[Found]:
        """In order. Where two overlap, the first and longest covers both."""
        is_number, about = field.startswith(NUMBER), _about(field.removeprefix(NUMBER))
        if is_number:
            found = list(self._in_number(Text(text, about.lead, about.is_id)))
        elif about.is_id and (text.count(" ") <= _LONGEST_ID or not any(map(str.isalpha, text))):
            found = list(self._reading(Text(text, about.lead, is_id=True)).found)
        else:
            reading = self._reading(Text(text, "" if about.is_id else about.lead))
            # What was learnt comes first, so that a value keeps its kind whatever the cue is now.
            found = [*self._recall.find(text, reading.numbers), *reading.found]
            found += self._as_an_answer(text) if about.lead in _SPOKEN else ()
            found += self._as_a_late_answer(text) if about.lead in _HANDED_ON else ()
        found = _apart(found, text)
        for each in found:
            if each.cued:
                self._recall.add(text[each.start : each.end], each)
        return found

    def _as_an_answer(self, text: str) -> list[Found]:
        asked = Text(text, self._question)
        self._question = _closing_question(text)
        self._asked += [self._question] if self._question else []
        return self._in_answer(asked)

    def _as_a_late_answer(self, text: str) -> list[Found]:
        """A plain word is taken for a password only straight after the question: most are "hello" or "thanks"."""
        answers = (each for question in reversed(self._open) for each in self._in_answer(Text(text, question)))
        return list(answers) if self._open and any(map(str.isdecimal, text[:_ANSWER_CHARS])) else []

    def _in_answer(self, asked: Text) -> list[Found]:
        if not asked.lead or len(asked.text) > _ANSWER_CHARS:
            return []
        return [*self._numbers(asked), *(credentials.secrets(asked) if self._seeks_secrets else ())]

    @property
    def _seeks_secrets(self) -> bool:
        return credentials.secrets in self._detectors

    def _rewriter(self) -> Rewriter:
        self._question, self._asked = "", []
        return Rewriter(self._edits)

    def _edits(self, text: str, field: str) -> list[Edit]:
        return [(each.start, each.end, self._key.pseudonym(each.kind, each.value)) for each in self.find(text, field)]

    def _in_number(self, number: Text) -> Iterator[Found]:
        """A JSON number is personal only where the name of its field says so."""
        if number.is_id:
            # A user's id is text in a header or a filter, and must match there.
            yield from self._numbers(number) if "user" in number.lead and number.text.isdecimal() else ()
            return
        if number.text.startswith("["):
            yield from opaque.encoded(number)
        if "." not in number.text and len(number.text) > 2 and number.text != "true":
            yield from self._numbers.named(number)
            yield from credentials.secrets(number) if self._seeks_secrets else ()

    def _reading(self, text: Text) -> _Reading:
        """Prompts repeat their instructions and their history, and calls their names and headers."""
        is_short = len(text.text) <= _SHORT_CHARS
        name = (
            text
            if is_short
            else xxh3_128_digest(f"{text.is_id}{text.lead}\0{text.text}".encode(errors="surrogatepass"))
        )
        if (reading := self._readings.get(name)) is None:
            if self._is_inert(text):
                return _Reading((), ())
            if len(self._readings) >= _CACHED_TEXTS:
                self._readings.clear()
            found = tuple(each for detect in (self._earlier, *self._detectors) for each in detect(text))
            reading = _Reading(found, () if text.is_id else tuple(numbers.spellings(text.text)))
            if len(found) + len(reading.numbers) <= _MOST_CACHED and all(len(each.value) < 256 for each in found):
                self._readings[name] = reading
        return reading

    def _is_inert(self, text: Text) -> bool:
        """Most texts that are new are a UUID or a time."""
        return not self._has_patterns and "-" in text.text and bool(_KEPT_WHOLE.fullmatch(text.text))


def _closing_question(text: str) -> str:
    """The last sentence, if it asks for something."""
    last = _SENTENCE_END.split(text[-_QUESTION_CHARS:].rstrip())[-1]
    return last if last.endswith(("?", ":")) or "please" in last.lower() else ""


@lru_cache(maxsize=4096)
def _about(field: str) -> Text:
    """What a field's name says of its texts."""
    if field in (KEY, SEGMENT) or _PROTOCOL_FIELD.fullmatch(field):
        return Text("", is_id=True)
    is_id = bool(_ID_FIELD.fullmatch(field)) and not _PERSONAL_ID_FIELD.fullmatch(field)
    return Text("", _WORD_BREAK.sub(" ", field).lower().strip(), is_id)


def _apart(found: list[Found], text: str) -> list[Found]:
    if not found:
        return found
    whole = list(_KEPT_WHOLE.finditer(text))
    starts = [match.start() for match in whole]
    kept: list[Found] = []
    for each in sorted(found, key=lambda each: (each.start, -each.end)):
        around = whole[at - 1] if (at := bisect_right(starts, each.start)) else None
        if around and each.start < around.end():
            covers = each.start == around.start() and each.end >= around.end()
            if (each.end <= around.end() and (around["made"] or not covers)) or (
                each.kind in numbers.KINDS and not covers
            ):
                continue
        if kept and each.start < kept[-1].end:
            kept[-1] = kept[-1]._replace(end=max(kept[-1].end, each.end))
        else:
            kept.append(each)
    return kept
