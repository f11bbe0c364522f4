"""The vocabulary, in the order in which data flows. No I/O.

Capture     one request and its response as the relay saw them, keys included; never stored
Exchange    the same, decoded and with secrets removed; the journal holds these
Operation   one thing an agent did: a model call, an embedding, a search or a change to a memory
Version     one state of one memory
Edge        "this operation flowed into that one", with its evidence
Verdict     the operation that made an answer wrong, or why that cannot be told
"""

from __future__ import annotations

import random
import time
from datetime import UTC, datetime, timedelta
from typing import Literal

from msgspec import Struct

from .filters import Filter, Scalar

Micros = int
"""A moment, in microseconds since the Unix epoch, or a duration in microseconds."""

SECOND: Micros = 1_000_000
END_OF_TIME: Micros = 2**62

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_BASE32 = "0123456789abcdefghjkmnpqrstvwxyz"


def now() -> Micros:
    return time.time_ns() // 1000


def to_datetime(moment: Micros) -> datetime:
    return _EPOCH + timedelta(microseconds=moment)


def to_micros(moment: datetime) -> Micros:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def iso(moment: Micros) -> str:
    return to_datetime(moment).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def mint_id(moment: Micros) -> str:
    """Sixteen characters that sort by time: 55 bits of clock, then 25 random bits."""
    number = moment << 25 | random.getrandbits(25)
    return "".join([_BASE32[number >> shift & 31] for shift in range(75, -1, -5)])


def exchange_of(operation: str) -> str:
    return operation.rpartition(".")[0]


class Value(Struct, frozen=True, omit_defaults=True):
    """Base of the immutable values below."""


# Traffic

Outcome = Literal["complete", "unreachable", "upstream_aborted", "client_left"]
Flaw = Literal["request_cut", "response_cut", "request_unreadable", "response_unreadable"]

HOOK_ROUTE = "hook"
"""The route of every call that the hook reported from inside the agent's process."""
HOOK_UPSTREAM = "hook://memtap"
"""The upstream of what `run` and the hook say about themselves."""
FORGOTTEN = "forgotten-"
"""How the id begins that stands for a forgotten user, in a call that stays for others."""


class Rewording(Value, frozen=True):
    """At this place in a message's text, a patch put `new` where `old` stood."""

    at: int
    old: str
    new: str
    message: int = 0
    """Its position in a ModelCall. Until the call is read, that is not known."""


class Alteration(Value, frozen=True):
    """What one change of a patch did to one request."""

    change: str
    """Its table in the patch file, and its place among those: `prompt 1`, `search 2`."""
    note: str
    rewordings: tuple[Rewording, ...] = ()
    """In the order in which they were made."""
    search: int | None = None
    """Its place in a batch of searches, from 0."""


class PatchMark(Value, frozen=True):
    """A patch changed this request on its way."""

    name: str
    """The patch file's, without its folder."""
    digest: str
    verified: bool
    alterations: tuple[Alteration, ...]


class Capture(Value, frozen=True, tag="capture"):
    """What the relay hands to the recorder. It still holds keys, so it lives only in memory."""

    id: str
    started_at: Micros
    ended_at: Micros
    route: str
    upstream: str
    method: str
    target: str
    request_headers: tuple[tuple[bytes, bytes], ...]
    request_body: bytes
    status: int | None
    response_headers: tuple[tuple[bytes, bytes], ...]
    response_body: bytes
    first_byte_at: Micros | None = None
    connection: str = ""
    outcome: Outcome = "complete"
    error: str | None = None
    flaws: tuple[Flaw, ...] = ()
    patch: PatchMark | None = None


class Exchange(Value, frozen=True):
    """One request and its response, decoded, with secrets removed."""

    id: str
    started_at: Micros
    ended_at: Micros
    """When the upstream's last byte arrived, so before the client could act on it."""
    route: str
    upstream: str
    """Scheme, host, port and base path of the backend, with no trailing slash."""
    method: str
    target: str
    """Path and query after `upstream`, still percent-encoded."""
    request_headers: dict[str, str]
    """Lower-case names. Only headers known to be harmless keep their values."""
    request_body: bytes
    status: int | None
    """None when no response began."""
    response_headers: dict[str, str]
    response_body: bytes
    first_byte_at: Micros | None = None
    connection: str = ""
    """Equal for requests that came over one client connection."""
    outcome: Outcome = "complete"
    error: str | None = None
    flaws: tuple[Flaw, ...] = ()
    patch: PatchMark | None = None
    """If there is one, `request_body` is what the patch made of the agent's."""


class Gap(Value, frozen=True, tag="gap"):
    """A stretch of time whose traffic is missing from the journal, or may be."""

    started_at: Micros
    ended_at: Micros
    reason: Literal["overflow", "unclean_stop", "write_failed", "outbox_full", "silent_sidecar", "late_arrival"]
    """The last three are a fleet's. The last two go away when the calls arrive, and are put in order."""
    dropped: int = 0
    """Exchanges known to be lost. Zero when the number is unknown."""

    def joined(self, other: Gap) -> Gap:
        started_at, ended_at = min(self.started_at, other.started_at), max(self.ended_at, other.ended_at)
        return Gap(started_at, ended_at, self.reason, self.dropped + other.dropped)


class Omission(Value, frozen=True):
    """Calls of one user that the journal once held, and that were removed on purpose."""

    user: str | None
    reason: Literal["pruned", "sampled", "forgotten"]
    until: Micros
    """When the last of them ended."""
    calls: int


FLAGGED = "flagged"


class Hold(Value, frozen=True):
    """An operation whose trace outlives the limits of retention."""

    operation: str
    reason: str
    """`FLAGGED`, or the id of the rule that found a fault in it."""
    at: Micros
    since: Micros
    """From this moment up to the operation, all that its user said is kept too."""


class Feedback(Value, frozen=True):
    """Somebody's word on an answer."""

    operation: str
    at: Micros
    wrong: bool = True
    """False takes an earlier flag back."""
    expected: str | None = None
    evidence: str | None = None
    claim: str | None = None
    note: str | None = None


# What operations hold


class Scope(Value, frozen=True):
    user: str | None = None
    agent: str | None = None
    session: str | None = None


class ToolCall(Value, frozen=True):
    id: str
    name: str
    arguments: str

    @property
    def as_text(self) -> str:
        return f"{self.name}({self.arguments})"


class Message(Value, frozen=True):
    role: str
    """`system`, `user`, `assistant` or `tool`."""
    text: str
    name: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None


class Candidate(Value, frozen=True):
    """Something an extractor proposed to remember, change or forget."""

    text: str
    action: Literal["add", "update", "delete", "none"] = "add"
    target: str | None = None
    """The text of the existing memory that the action is about."""
    attributed_to: str | None = None
    reasoning: str | None = None
    importance: float | None = None


class Extraction(Value, frozen=True):
    """What a memory library asked its model, and what the model proposed."""

    step: Literal["add", "facts", "decide"]
    """`add` goes from messages to writes in one call. `facts` only proposes, and a `decide` call
    then weighs those facts against existing memories."""
    new: tuple[Message, ...] = ()
    earlier: tuple[Message, ...] = ()
    """Messages repeated as context."""
    existing: tuple[str, ...] = ()
    """The memories shown to the model, in order."""
    facts: tuple[str, ...] = ()
    """For `decide`: the facts to decide on."""
    candidates: tuple[Candidate, ...] = ()
    flaw: Literal["truncated", "blank", "in_reasoning", "wrapped", "unparsable"] | None = None
    """Why the reply may be unusable; `candidates` then holds what could be salvaged. `wrapped` is
    valid JSON amid prose, which some library versions read and others do not."""
    date: str | None = None
    """The day that the prompt gives for the messages, as YYYY-MM-DD."""
    homemade: bool = False
    """The prompt is no known library's, so what the agent does before and after the call is unknown."""

    @property
    def is_usable(self) -> bool:
        """A library salvages nothing from a reply that it cannot parse."""
        return self.flaw in (None, "wrapped")


class ModelCall(Value, frozen=True, tag="model_call"):
    """The detail of `generate`, `extract` and `summarize`."""

    model: str | None
    messages: tuple[Message, ...]
    reply: Message | None = None
    reasoning: str | None = None
    finish_reason: str | None = None
    completion_id: str | None = None
    previous_id: str | None = None
    """The completion whose conversation the provider keeps, and this call continues."""
    temperature: float | None = None
    seed: int | None = None
    max_tokens: int | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    streamed: bool = False
    first_byte_after: Micros | None = None
    extraction: Extraction | None = None
    rewordings: tuple[Rewording, ...] = ()
    """What a patch did to `messages`, in order. They hold the result."""


class Vector(Value, frozen=True):
    """A vector's identity: a hash of its float32 bytes."""

    digest: str
    width: int


class Embedding(Value, frozen=True, tag="embedding"):
    """The detail of `embed`: one input of the call."""

    model: str | None
    text: str | None
    vector: Vector | None = None
    tokens: int | None = None
    """Of the whole call, on its first input."""


class Place(Value, frozen=True):
    """Where memories live."""

    store: str
    """The backend's address, with the tenant and database where it has them."""
    collection: str = ""
    """As data calls name it. Empty for a memory API, which has one implicit collection."""


class Hit(Value, frozen=True):
    """A memory that a search or a read returned. Its rank is its position."""

    id: str
    text: str | None = None
    score: float | None = None
    scope: Scope = Scope()
    created_at: Micros | None = None


class Delivery(Value, frozen=True):
    """What a memory library returned to the agent, out of the hits that its store gave it."""

    ids: tuple[str, ...]
    limit: int | None = None
    threshold: float | None = None


class Search(Value, frozen=True, tag="search"):
    """The detail of `retrieve` and `read`."""

    place: Place
    hits: tuple[Hit, ...] = ()
    query: str | None = None
    """Sent as text, or recovered from the embedding whose vector was sent."""
    vector: Vector | None = None
    ids: tuple[str, ...] = ()
    filter: Filter | None = None
    limit: int | None = None
    threshold: float | None = None
    scores_are: Literal["distance", "similarity"] | None = None
    exhaustive: bool = False
    """The hits are everything that passes the filter."""
    final: bool = False
    """The hits are what the agent got: no library ranks or cuts them afterwards."""
    embedding_model: str | None = None
    while_adding: bool = False
    """A memory library looked for related memories before writing; this feeds no answer."""
    delivery: Delivery | None = None
    """Known only where the hook saw the library's own call."""


class Change(Value, frozen=True, tag="change"):
    """The detail of `write`, `update` and `delete`: one record of the call."""

    place: Place
    mode: Literal["insert", "upsert", "patch", "delete", "drop", "submit"]
    """`insert` does nothing to a known id, and `patch` nothing to an unknown one. `delete` takes
    `memory`, or else all that passes `filter`. `drop` takes the collection, given by name (every
    collection of the store, if the name is empty). `submit` hands `messages` to a memory API, and
    names no memory that came of them."""
    memory: str | None = None
    text: str | None = None
    """None in a `patch` that leaves the text alone."""
    scope: Scope = Scope()
    """Whom the record is filed under."""
    fields: dict[str, Scalar | tuple[Scalar, ...]] = {}
    vector: Vector | None = None
    filter: Filter | None = None
    messages: tuple[Message, ...] = ()
    """What a memory API was given to extract from."""
    event: str | None = None
    """The id under which a memory API goes on working after its response."""
    deferred: bool = False
    """The backend acknowledged the call before applying it."""
    embedding_model: str | None = None
    ignored: str | None = None
    """Why a call that succeeded changed nothing."""


Detail = ModelCall | Embedding | Search | Change


# The graph

Kind = Literal["generate", "extract", "summarize", "embed", "write", "update", "delete", "read", "retrieve"]
Basis = Literal["stated", "linked", "guessed"]
"""How an operation's user is known: from its own payload or headers, along an exact edge, or by
choosing among identical calls that several users made at once."""


class Operation(Value, frozen=True):
    id: str
    """The exchange's id, a dot, and the operation's place in the payload."""
    kind: Kind
    backend: str
    """The protocol: `openai`, `chroma`, `qdrant`, `mem0` and so on."""
    started_at: Micros
    ended_at: Micros
    detail: Detail
    ok: bool = True
    error: str | None = None
    outcome_unknown: bool = False
    """Not ok, yet the backend may have acted: the connection broke after the request was sent."""
    request_id: str | None = None
    scope: Scope = Scope()
    basis: Basis = "stated"
    route: str = ""
    connection: str = ""
    trace: str | None = None
    """The trace id of a `traceparent` header."""
    patch: PatchMark | None = None


class CollectionSeen(Value, frozen=True):
    """A store described one of its collections."""

    place: Place
    name: str
    empty: bool = False
    """It holds nothing at this moment."""
    width: int | None = None
    metric: Literal["distance", "similarity"] | None = None


class EventSeen(Value, frozen=True):
    """A memory API reported on the work that a `submit` began."""

    place: Place
    event: str
    status: Literal["pending", "succeeded", "failed"]
    changes: tuple[Change, ...] = ()
    error: str | None = None


class Reading(Value, frozen=True):
    """All that an interceptor made of one exchange. Empty for a ping."""

    backend: str
    operations: tuple[Operation, ...] = ()
    collections: tuple[CollectionSeen, ...] = ()
    events: tuple[EventSeen, ...] = ()


Evidence = Literal["id", "vector", "text", "trace", "similar", "timing"]
INFERRED: frozenset[Evidence] = frozenset({"similar", "timing"})


class Edge(Value, frozen=True):
    source: str
    target: str
    evidence: Evidence
    confidence: float = 1.0


class Version(Value, frozen=True):
    """One state of a memory, from `since` until the memory's next version."""

    place: Place
    memory: str
    since: Micros
    text: str | None
    live: bool = True
    written_by: str | None = None
    """None when the change was not recorded, as with a memory older than the recording."""
    seen_by: str | None = None
    """The search that revealed this state, when no recorded call stated it."""
    confidence: float = 1.0
    """In `written_by`; below 1 when that was inferred."""
    scope: Scope = Scope()
    fields: dict[str, Scalar | tuple[Scalar, ...]] = {}
    number: int = 0
    """Its row in the graph; it does not survive a rebuild."""


class Use(Value, frozen=True):
    """A hit or a summary that reached a prompt, and where it stands in it."""

    prompt: str
    source: str
    """The search that returned the hit, or the call that wrote the summary."""
    rank: int
    """From 1."""
    message: int
    start: int
    end: int
    whole: bool = True
    written_by: str | None = None


class Statement(Value, frozen=True):
    """A text in the call in which it was new. The search for a fact starts from these."""

    operation: str
    role: str
    """A message's role, or `memory`, `candidate` or `summary`."""
    text: str
    at: Micros
    user: str | None = None
    speaker: str | None = None
    before: str = ""
    """The turn that it replies to."""
    memory: str | None = None


Fate = Literal["stored", "duplicate", "superseding", "rejected", "failed", "unknown"]


class Decision(Value, frozen=True):
    """What became of one candidate."""

    candidate: Candidate
    fate: Fate
    why: str
    operation: str | None = None
    """The call that shows the fate: the write, the failed call, or the decision against it."""
    memory: str | None = None


# Verdicts

Stage = Literal[
    "not_seen",
    "not_saved",
    "extraction",
    "storage",
    "update",
    "deletion",
    "stale",
    "scope",
    "retrieval",
    "context",
    "response",
    "none",
    "undetermined",
]
StepName = Literal["said", "extracted", "stored", "live", "returned", "in_prompt", "used"]


class Step(Value, frozen=True):
    """One stop on a fact's way from the user to the answer."""

    name: StepName
    status: Literal["ok", "broken", "unknown"]
    note: str
    operation: Operation | None = None
    quote: str | None = None
    lost: tuple[str, ...] = ()
    """Words of the fact that the quote lacks."""


class Suspect(Value, frozen=True):
    operation: Operation
    score: float
    reason: str
    quote: str | None = None
    memory: str | None = None


Source = Literal["user", "other_user", "assistant", "tool", "document", "instructions", "extractor", "model", "unknown"]


class Origin(Value, frozen=True):
    """Where a claim was born."""

    source: Source
    """`instructions` is the text of a prompt, such as an extractor's examples. `extractor` and `model`
    mean that the extracting or the answering model made it up."""
    operation: Operation | None = None
    quote: str | None = None


class Verdict(Value, frozen=True):
    answer: Operation
    stage: Stage
    cause: Operation | None
    confidence: float
    summary: str
    steps: tuple[Step, ...] = ()
    suspects: tuple[Suspect, ...] = ()
    blind_spots: tuple[str, ...] = ()
    suggestion: str | None = None
    fact: str | None = None
    """The part of the expected answer, or the claim, that this verdict follows."""
    facts: tuple[Verdict, ...] = ()
    """One verdict for each fact, when the answer needs several."""
    origin: Origin | None = None
    """When the verdict follows a claim backward."""
