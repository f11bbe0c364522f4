"""OTLP: a span for each operation, a trace for each group, and a link for each edge.

Ids are hashes of operations' ids, so every export gives an operation the same span. A call that carried a
`traceparent` becomes a child of the span that it names. The others hang under a root span made for their group.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import BinaryIO

from google.protobuf.internal.containers import RepeatedCompositeFieldContainer
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from .. import __version__
from ..attribution.turns import turn_shape
from ..model import Operation
from ..store import Head
from . import attributes
from .attributes import Attributes
from .contents import input_of, output_of
from .environment import resource_attributes
from .excerpt import Excerpt
from .groups import Group, Groups

BATCH_SPANS = 512
BATCH_BYTES = 2 << 20
"""Receivers commonly refuse a request of over 4 MB."""


def write(excerpt: Excerpt, out: BinaryIO) -> None:
    """Protobuf messages in a row read as one, so the file is a single request."""
    resource = resource_attributes()
    for batch in batches(Tracer(excerpt).spans(), BATCH_SPANS):
        out.write(request(batch, resource))


def batches(spans: Iterable[Span], limit: int) -> Iterator[list[Span]]:
    batch, size = list[Span](), 0
    for span in spans:
        added = span.ByteSize()
        if batch and (len(batch) == limit or size + added > BATCH_BYTES):
            yield batch
            batch, size = list[Span](), 0
        batch.append(span)
        size += added
    if batch:
        yield batch


def request(spans: Sequence[Span], resource: Attributes) -> bytes:
    message = ExportTraceServiceRequest()
    resource_spans = message.resource_spans.add()
    _fill(resource_spans.resource.attributes, resource)
    scope_spans = resource_spans.scope_spans.add()
    scope_spans.scope.name, scope_spans.scope.version = "memtap", __version__
    scope_spans.spans.extend(spans)
    return message.SerializeToString()


class Tracer:
    def __init__(self, excerpt: Excerpt) -> None:
        self._excerpt, self._graph = excerpt, excerpt.graph
        self.groups = Groups(excerpt.graph, excerpt.selection)
        self._caller_in = lru_cache(16)(self._find_caller)

    def spans(self) -> Iterator[Span]:
        for head, operation in self._excerpt.operations():
            yield from self.spans_of(head, operation)

    def spans_of(self, head: Head, operation: Operation) -> Iterator[Span]:
        """Its own span, and before that its group's root if this is the call that brings it."""
        group = self.groups.led_by(head)
        if group and not all(member.trace for member in group.members):
            yield self._root(group, operation)
        yield self._span(head, operation)

    def _span(self, head: Head, operation: Operation) -> Span:
        sources = self._excerpt.sources(head)
        values = attributes.of_operation(self._graph, operation, [edge for _, edge in sources])
        span = Span(
            trace_id=self._trace_id(head),
            span_id=_span_id(head),
            parent_span_id=self._caller(head) or _root_id(self.groups.anchor(head)),
            name=_text(f"{values['gen_ai.operation.name']} {values.get('gen_ai.request.model') or ''}".strip()),
            kind=Span.SPAN_KIND_CLIENT,
            start_time_unix_nano=head.started_at * 1000,
            end_time_unix_nano=head.ended_at * 1000,
            status=_status(operation),
        )
        _fill(span.attributes, values)
        for source, edge in sources:
            link = span.links.add(trace_id=self._trace_id(source), span_id=_span_id(source))
            about = {"memtap.operation.id": source.id, "memtap.operation.kind": source.kind}
            _fill(link.attributes, {**about, "memtap.evidence": edge.evidence, "memtap.confidence": edge.confidence})
        return span

    def _root(self, group: Group, first: Operation) -> Span:
        """It shows what went into the anchor, and what came of the last call of the same kind."""
        anchor = self.groups.anchor(group.anchor)
        calls = [member for member in group.members if member.kind == first.kind]
        last = self._graph.operations[calls[-1].id]
        span = Span(
            trace_id=self._trace_id(anchor),
            span_id=_root_id(anchor),
            parent_span_id=self._caller(anchor),
            name=group.name,
            kind=Span.SPAN_KIND_INTERNAL,
            start_time_unix_nano=group.members[0].started_at * 1000,
            end_time_unix_nano=group.ended_at * 1000,
            status=_status(last),
        )
        asked = first.kind == "generate" and turn_shape(self._graph, first)["question"]
        about = {
            "openinference.span.kind": "CHAIN",
            "input.value": asked or input_of(first),
            "output.value": output_of(last),
        }
        _fill(span.attributes, {**about, **attributes.of_scope(first)})
        return span

    def _trace_id(self, head: Head) -> bytes:
        owner = head if head.trace else self.groups.anchor(head)
        return bytes.fromhex(owner.trace) if owner.trace else _hash("trace", owner.id, 16)

    def _caller(self, head: Head) -> bytes:
        """The span that the call's `traceparent` names. Empty if there is none."""
        return self._caller_in(head.id.rpartition(".")[0]) if head.trace else b""

    def _find_caller(self, exchange: str) -> bytes:
        """The graph keeps only the header's trace id, which shows that the header is well formed."""
        parts = self._excerpt.recording.journal.request_headers(exchange).get("traceparent", "").split("-")
        return bytes.fromhex(parts[2]) if len(parts) > 2 and parts[2].strip("0") else b""


def _span_id(head: Head) -> bytes:
    return _hash("span", head.id, 8)


def _root_id(anchor: Head) -> bytes:
    return _hash("root", anchor.id, 8)


def _hash(purpose: str, operation: str, size: int) -> bytes:
    return hashlib.sha256(f"memtap {purpose} {operation}".encode()).digest()[:size]


def _status(operation: Operation) -> Status:
    if operation.ok:
        return Status(code=Status.STATUS_CODE_OK)
    return Status(code=Status.STATUS_CODE_ERROR, message=_text(operation.error or ""))


def _fill(target: RepeatedCompositeFieldContainer[KeyValue], values: Attributes) -> None:
    for key, value in values.items():
        match value:
            case str():
                target.add(key=key).value.string_value = _text(value)
            case bool():
                target.add(key=key).value.bool_value = value
            case int() if value.bit_length() < 64:
                target.add(key=key).value.int_value = value
            case int():
                target.add(key=key).value.string_value = str(value)
            case float() if math.isfinite(value):
                target.add(key=key).value.double_value = value
            case tuple():
                items = target.add(key=key).value.array_value.values
                for item in value:
                    items.add(string_value=_text(item))
            case _:
                pass


def _text(text: str) -> str:
    """PostgreSQL, which many receivers store in, has no text with a NUL."""
    return text.replace("\0", "\\x00")
