"""From an exchange to operations and a graph."""

from __future__ import annotations

import json
import random
import re
import tempfile
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path

from memtap.interceptors import read, saved_by_tool, sse
from memtap.interceptors.purpose import classify
from memtap.model import END_OF_TIME, Exchange, Message, ModelCall, Operation, Reading, ToolCall
from memtap.recorder.derive import catch_up
from memtap.store import Recording
from msgspec.structs import replace

from tests.e2e.test_everos import CALLS, replayed
from tests.interceptors.streams import APIS, as_events
from tests.interceptors.test_mutations import SAMPLES, assert_storable
from tests.interceptors.test_reassembly import RICH
from tests.interceptors.wire import exchange
from tests.libraries.replay import CAPTURES, exchange_of
from tests.support.journalled import timed

from .inputs import Target, parts, whole

_STATUSES = {b"200": 200, b"404": 404, b"502": 502, b"": None}
_CALLS_IN_A_GRAPH = 200
_PROMPTS = [
    ("You are a Personal Information Organizer", "Input:\nuser: I like tea\n", '{"facts": ["Likes tea"]}'),
    ("", "--- Topic 1 ---\n[2026-01-01] 0.Ann: I like tea", '{"data": [{"source_id": 0, "fact": "Likes tea"}]}'),
    ("", "Target memory: tea\nCandidate memories:\n- coffee", '{"action": "update", "new_memory": "coffee"}'),
    ("Extract facts about the user, one per line.", "User: I like tea\nAssistant: Noted", "- Likes tea"),
    ("Extract facts from the chat as JSON.", "I like tea", '<think>Hm</think>Here: ```json\n{"facts": ["Tea"]}\n```'),
    ("You are a helper who will summarize the conversation.", "User: Hi\nAssistant: Hello", "They greeted."),
]


@cache
def traffic() -> list[Exchange]:
    """Captures of real libraries, hand-built calls to each API, and a stream of each."""
    rng = random.Random(0)
    rows = [
        json.loads(row) for path in sorted(CAPTURES.glob("*healthy.jsonl")) for row in path.read_text().splitlines()
    ]
    found = [*map(exchange_of, rows), *map(replayed, CALLS), *(exchange(*sample) for sample in SAMPLES)]
    for api in APIS.values():
        _, going, ending = api.twins(RICH, rng)
        found.append(exchange(api.line, api.request, api.framed(going + ending, rng)))
    return found


def _calls() -> Iterator[bytes]:
    for sent in traffic():
        yield whole(f"{sent.method} {sent.target}".encode(), b"200", sent.request_body, sent.response_body)


def _exchange(data: bytes) -> Exchange:
    line, status, request, response = parts(data, 4)
    method, _, target = line.decode(errors="replace").partition(" ")
    sent = exchange("GET /", request, response, status=_STATUSES.get(status, 200))
    return replace(sent, method=method, target=target)


def _streams() -> Iterator[bytes]:
    rng = random.Random(0)
    return (as_events(api.twins(RICH, rng)[1][:4], rng) for api in APIS.values())


def _check_events(stream: bytes) -> None:
    """Written out again, with any line ending, the events read the same; and a cut changes only the last."""
    found = list(sse.events(stream))
    for newline in (b"\n", b"\r\n", b"\r"):
        lines = [
            line
            for event in found
            for line in (b"event: " + event.name, *(b"data: " + part for part in event.data.split(b"\n")), b"")
        ]
        assert list(sse.events(newline.join(lines))) == found
    assert len(found) <= len(re.findall(b"data", stream))
    before_cut = list(sse.events(stream[: len(stream) // 2]))[:-1]
    assert before_cut == found[: len(before_cut)]


def _check_reading(data: bytes) -> None:
    """Whatever is read can be stored, and a model call whose backend broke off is never ok."""
    sent = _exchange(data)
    assert_storable(read(sent))
    broken = read(replace(sent, outcome="upstream_aborted", response_body=sent.response_body[:-9]))
    assert not any(op.ok and op.kind == "generate" for op in (broken.operations if broken else ()))


class _Graphs:
    """Calls pile up in one recording, so that lineage has earlier ones to link them to."""

    def __init__(self) -> None:
        self._recording: Recording | None = None

    def check(self, data: bytes) -> None:
        """No call is unread because of an error, and each operation can be loaded again."""
        if self._recording is None or self._recording.journal.count() >= _CALLS_IN_A_GRAPH:
            if self._recording:
                self._recording.close()
            self._folder = tempfile.TemporaryDirectory()
            self._recording = Recording.open(Path(self._folder.name, "memtap.db"), create=True)
        recording, n = self._recording, self._recording.journal.count()
        sent = timed(_exchange(data), f"x{n:03}", n, n + 0.5)
        recording.journal.append([sent])
        assert catch_up(recording)
        for call in recording.graph.unread(sent.started_at, END_OF_TIME, 1):
            assert call.reason == "unrecognised", call.reason
        assert_storable(Reading("any", tuple(islice(recording.graph.operations.newest(since=sent.started_at), 3))))


def _prompts() -> Iterator[bytes]:
    found = list(_PROMPTS)
    for reading in filter(None, map(read, traffic())):
        for call in (operation.detail for operation in reading.operations):
            if isinstance(call, ModelCall) and call.messages and call.reply:
                system = call.messages[0].text if call.messages[0].role == "system" else ""
                found.append((system, call.messages[-1].text, call.reply.text))
    return (whole(*(text.encode() for text in texts)) for texts in found)


def _check_prompt(data: bytes) -> None:
    system, prompt, reply = (part.decode(errors="replace") for part in parts(data, 3))
    messages = (*([Message("system", system)] if system else []), Message("user", prompt))
    kind, call = classify(ModelCall("m", messages, Message("assistant", reply)), finished=len(data) % 4 > 0)
    assert (kind == "extract") == (call.extraction is not None)
    assert call.messages == messages
    saved = saved_by_tool(replace(call, reply=Message("assistant", "", tool_calls=(ToolCall("", prompt, reply),))))
    details = (call, replace(call, extraction=saved))
    assert_storable(Reading("any", tuple(Operation("x.0", kind, "any", 0, 0, detail) for detail in details)))


TARGETS = {
    "events": Target(_streams, _check_events),
    "interceptors": Target(_calls, _check_reading),
    "graph": Target(_calls, _Graphs().check),
    "prompts": Target(_prompts, _check_prompt),
}
