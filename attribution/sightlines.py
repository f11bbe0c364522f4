"""What a recording shows of each backend, what it hides, and what to do about that."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from ..interceptors.payload import NULL, Json, parse
from ..model import INFERRED, Value
from ..store import Journal, Recording
from ..store.census import Share, Symptom, Traffic

_NOTICES = 1000
_READS_ONLY = ("GET", "HEAD", "OPTIONS")
_AN_ID = re.compile(r"(?<=/)(?:\d+|(?=[\w-]*\d)[\w-]{12,})(?=/|$)")
_LAUNCH = "Start the agent with `memtap run -- COMMAND`"


class Backend(Value, frozen=True, omit_defaults=False):
    name: str
    operations: dict[str, int]
    """By kind."""
    failed: int


class Unrecognised(Value, frozen=True):
    route: str
    method: str
    path: str
    """With `{id}` for each id."""
    reason: str
    count: int


class Links(Value, frozen=True):
    source: str
    target: str
    evidence: str
    count: int
    inferred: bool


class Hook(Value, frozen=True):
    """As of the latest `memtap run`."""

    state: Literal["never_launched", "disabled", "not_loaded", "loaded"]
    command: str | None
    libraries: dict[str, str]
    """The version of each library that was patched."""
    errors: dict[str, str]


class BlindSpot(Value, frozen=True):
    name: str
    message: str
    fix: str
    example: str | None
    """An operation that shows it."""


class Diagnosis(Value, frozen=True):
    """What `doctor --json` prints. A field may be added here or to its parts, but never renamed or removed."""

    routes: list[Traffic]
    backends: list[Backend]
    unrecognised: list[Unrecognised]
    links: list[Links]
    hook: Hook
    blind_spots: list[BlindSpot]


class _Sign(NamedTuple):
    name: str
    least: float
    """The share of operations from which it is a pattern, and no odd case."""
    message: str
    fix: str


_SIGNS: dict[Symptom, _Sign] = {
    "extraction_without_store": _Sign(
        "hidden-store",
        0.9,
        "{} extractions touched no recorded store, so memtap cannot tell what was stored or found.",
        f"{_LAUNCH}, whose hook sees embedded Qdrant and Chroma, and Mem0 on any store. "
        "For a store on a server, add `--intercept-host HOST[:PORT]`, or give the agent the address of a `--route`.",
    ),
    "vector_without_store": _Sign(
        "hidden-store",
        0.9,
        "{} embeddings reached no recorded store, so the vector store is out of sight.",
        f"{_LAUNCH} for embedded Qdrant or Chroma. For a server, add `--intercept-host HOST[:PORT]`.",
    ),
    "write_without_embedding": _Sign(
        "hidden-embedder",
        0.9,
        "{} stored vectors came from no recorded call, so a search's query and a failed embedding are not seen.",
        "For an embedding API, set both OPENAI_BASE_URL and OPENAI_API_BASE, or use `memtap run --intercept`. "
        "A model that runs inside the agent stays hidden; searches are then tied to answers by their hits.",
    ),
    "write_without_model": _Sign(
        "hidden-extractor",
        0.5,
        "{} memories that Mem0 extracted came from no recorded model call.",
        "Mem0's own `openai_base_url`, and a set OPENROUTER_API_KEY, win over OPENAI_BASE_URL. "
        "Point that setting at memtap, or use `memtap run --intercept`.",
    ),
    "answer_without_search": _Sign(
        "no-memory-in-prompts",
        1.0,
        "{} answers drew on no recorded search, summary or earlier turn.",
        "If the agent has a memory, it is out of sight. `memtap run` sees an embedded one; for one on a server, "
        "add `--intercept-host HOST[:PORT]`.",
    ),
    "memory_without_writer": _Sign(
        "older-memories",
        0.0,
        "{} searches found memories that no recorded call wrote, so how those came to be cannot be told.",
        "Record from an empty store or a new user id, and send every writer through memtap.",
    ),
    "add_without_outcome": _Sign(
        "unknown-outcomes",
        0.5,
        "{} adds to a memory API never showed what came of them.",
        "Poll each add's event, or list the user's memories once (`get_all`), through memtap.",
    ),
    "answer_without_user": _Sign(
        "unknown-users",
        0.5,
        "{} answers belong to no known user.",
        "With several users, send an `X-Memtap-User` header with model calls, or pass `--user` to `explain`.",
    ),
    "guessed_user": _Sign(
        "guessed-users",
        0.0,
        "{} answers were given to a user by timing, because several made the same call at once.",
        "Send an `X-Memtap-User` header with model calls.",
    ),
}


def diagnose(recording: Recording, broken_plugins: Mapping[str, str]) -> Diagnosis:
    census = recording.graph.census
    routes, backends = census.traffic(), _backends(census.operations())
    unrecognised, hook = _unrecognised(census.unread()), _hook(recording.journal)
    links = [Links(*row, inferred=row[2] in INFERRED) for row in census.links()]
    # What retention or a choice of kinds left out would look like a backend out of sight.
    narrowings = recording.journal.narrowings()
    whole_since = max([recording.journal.omissions.horizon(), *(span.until for span in narrowings)])
    spots = [
        *_of_hook(hook),
        *_of_traffic(routes, backends, hook, is_whole=not whole_since),
        *_of_symptoms({symptom: census.share(symptom, whole_since) for symptom in _SIGNS}),
        *_of_unread(unrecognised),
        *_of_plugins(broken_plugins),
        *_of_gaps(recording),
        *_of_narrowing(narrowings[-1].kinds if narrowings else ()),
    ]
    return Diagnosis(routes, backends, unrecognised, links, hook, spots)


def _backends(rows: list[tuple[str, str, int, int]]) -> list[Backend]:
    return [
        Backend(name, {kind: count for _, kind, count, _ in its}, sum(failed for *_, failed in its))
        for name in dict.fromkeys(row[0] for row in rows)
        if (its := [row for row in rows if row[0] == name])
    ]


def _unrecognised(rows: list[tuple[str, str, str, str, int]]) -> list[Unrecognised]:
    counts = Counter[tuple[str, str, str, str]]()
    for route, method, path, reason, count in rows:
        counts[route, method, _AN_ID.sub("{id}", path), reason] += count
    return [Unrecognised(*call, count) for call, count in counts.most_common()]


def read_notices(journal: Journal, after: int, limit: int = -1) -> list[tuple[str, Json]]:
    """What `run` and the hook said about themselves, as each notice's name and body."""
    return [(notice.target, parse(notice.request_body) or NULL) for notice in journal.hook_notices(after, limit)]


def _hook(journal: Journal) -> Hook:
    if (start := journal.last_launch()) is None:
        return Hook("never_launched", None, {}, {})
    notices = read_notices(journal, start - 1, _NOTICES)
    (_, launch), loaded = notices[0], any(target == "/loaded" for target, _ in notices)
    patches = {notice["library"].text or "?": notice for target, notice in notices if target == "/patched"}
    return Hook(
        "loaded" if loaded else "not_loaded" if launch["hook"].scalar else "disabled",
        launch["command"].text,
        {name: notice["version"].text or "" for name, notice in patches.items() if not notice["error"].text},
        {name: error for name, notice in patches.items() if (error := notice["error"].text)},
    )


def _of_hook(hook: Hook) -> Iterator[BlindSpot]:
    if hook.state == "not_loaded" and (hook.command or "").lower() not in ("node", "npm", "npx", "bun", "deno"):
        yield BlindSpot(
            "hook-not-loaded",
            f"The hook did not load in {hook.command}, so stores inside that process are not seen.",
            "Python skips it under -I, -E or -S, and when a wrapper such as sudo, tox or docker replaces PYTHONPATH. "
            "Drop the flag, or put `memtap run` inside the wrapper. Programs in other languages have no hook.",
            None,
        )
    for library, error in hook.errors.items():
        fix = f"Run {library} as a server and add `--route NAME=URL`, or use a version that the docs list as checked."
        yield BlindSpot("hook-failed", f"The hook could not patch {library}: {error}", fix, None)


def _of_traffic(routes: list[Traffic], backends: list[Backend], hook: Hook, *, is_whole: bool) -> Iterator[BlindSpot]:
    kinds = {kind for backend in backends for kind in backend.operations}
    if is_whole and "generate" not in kinds:
        seen = "No answer of a model is recorded" if kinds else "No model or memory call is recorded"
        fix = (
            f"{_LAUNCH}. If its client has a fixed https address, add `--intercept`."
            if hook.state == "never_launched"
            else "Export any base URL that the agent reads from a file. For an address in its code, add "
            "`--intercept-host HOST`."
        )
        yield BlindSpot("no-answers", f"{seen}, so there is nothing to explain.", fix, None)
    for route in routes:
        every = f"Every call on the route {route.route}"
        if route.unreachable == route.exchanges:
            fix = (
                "Name the server's certificate authority in SSL_CERT_FILE when you start memtap."
                if "certificate" in (route.error or "")
                else "Start that server, or correct its address."
            )
            yield BlindSpot("unreachable", f"{every} failed. {route.error or ''}".strip(), fix, None)
        elif route.not_found == route.exchanges:
            fix = "Check that a prefix such as /v1 is in the route's URL or in the client's base URL, and not in both."
            yield BlindSpot("wrong-path", f"{every} got a 404 from {route.upstream}.", fix, None)
        elif route.refused == route.exchanges:
            fix = "memtap passes the agent's key on and has none of its own. Check that the key is for that address."
            yield BlindSpot("refused", f"{every} was refused by {route.upstream}.", fix, None)


def _of_symptoms(shares: dict[Symptom, Share]) -> Iterator[BlindSpot]:
    """Signs with one name have one cause, and the first says it best."""
    named: set[str] = set()
    for symptom, (affected, of, example) in shares.items():
        sign = _SIGNS[symptom]
        follows = "hidden-store" in named and sign.name in ("no-memory-in-prompts", "unknown-users")
        if affected and affected >= sign.least * of and sign.name not in named and not follows:
            named.add(sign.name)
            yield BlindSpot(sign.name, sign.message.format(f"{affected:,} of {of:,}"), sign.fix, example)


def _of_unread(calls: list[Unrecognised]) -> Iterator[BlindSpot]:
    """One for each route and reason, named by its commonest call."""
    changing = [call for call in calls if call.method not in _READS_ONLY]
    for route, reason in dict.fromkeys((call.route, call.reason) for call in changing):
        these = [call for call in changing if (call.route, call.reason) == (route, reason)]
        which = f"{sum(call.count for call in these):,} on the route {route}, such as {these[0].method} {these[0].path}"
        if reason == "unrecognised":
            fix = "If that is a memory API, describe it in a TOML file and run `memtap mapping add FILE`."
            yield BlindSpot("unrecognised", f"Calls that no interceptor knows: {which}.", fix, None)
        elif reason.endswith("_cut"):
            fix = "They passed whole, but were too large to record. Send fewer records in one call."
            yield BlindSpot("too-large", f"Calls that were cut in the recording: {which}.", fix, None)
        else:
            fix = "The journal keeps them. Report it, and run `memtap rebuild` once a newer memtap reads them."
            yield BlindSpot("unreadable", f"Calls that could not be read ({reason}): {which}.", fix, None)


def _of_plugins(problems: Mapping[str, str]) -> Iterator[BlindSpot]:
    for name, problem in problems.items():
        fix = "Repair or uninstall it, then restart the proxy and run `memtap rebuild`."
        yield BlindSpot("plugin-failed", f"The plug-in {name} did not load: {problem}", fix, None)


def _of_narrowing(kinds: Sequence[str]) -> Iterator[BlindSpot]:
    if kinds:
        fix = "Leave out --kinds. A verdict that needs another kind says that it cannot tell."
        yield BlindSpot("narrowed", f"A proxy recorded only these kinds: {', '.join(kinds)}.", fix, None)


def _of_gaps(recording: Recording) -> Iterator[BlindSpot]:
    fixes = {
        "overflow": ("the recorder fell behind", "Put the database on a faster disk, or give memtap more CPU."),
        "unclean_stop": ("memtap or its recorder was killed", "Stop it with SIGTERM, and check for a lack of memory."),
        "write_failed": ("the journal could not be written", "Free some space, and check the file's permissions."),
        "outbox_full": ("a sidecar's outbox was full", "Raise --outbox-size, and see why it could not ship."),
        "silent_sidecar": ("a sidecar has not shipped what it saw", "See `memtap fleet list`."),
        "late_arrival": ("calls arrived late", "A worker puts them in order, and so does `memtap status --wait`."),
    }
    for reason, count in Counter(gap.reason for gap in recording.graph.gaps()).items():
        why, fix = fixes[reason]
        yield BlindSpot("gaps", f"Gaps in the recording because {why}: {count:,}.", fix, None)
