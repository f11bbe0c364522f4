"""Which operations tell the story. What matters most is drawn first, since the room runs out.

The walk goes back from a memory to where it was said and no further, and forward to the answers that it reached and
no further. Were it to go on, every memory would lead to all the others.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from ...model import Change, Kind, ModelCall, Operation, Place, Version
from ...store import Head
from ...store.links import Stop
from ..lineage.versions import history_of
from ..verdicts.case import asks_for_tools
from .picture import Lane
from .sketch import MOST_COUNTED, Series, Sketch, node_of, said_in, stop_of, tag_of
from .wording import handed_over, likeness, said_by_user

_CHANGES: tuple[Kind, ...] = ("write", "update", "delete")
_SEARCHES: tuple[Kind, ...] = ("retrieve", "read")
_CALLS = ("call", "calls")

# How many of each are drawn before the rest is folded, chosen by eye on the demo and the benchmark's recordings.
_USED, _LEFT_OUT, _SOURCES, _TURNS, _OUTPUTS, _ANSWERS = 3, 2, 3, 1, 4, 3
_TURNS_COMPARED = 64
"""Of the turns that one call was given, the newest so many are read to find the one that a memory came from."""


class Story:
    def __init__(self, sketch: Sketch, *, plumbing: bool) -> None:
        self._sketch, self._graph, self._plumbing = sketch, sketch.graph, plumbing
        self.notes: list[str] = []
        self._done: set[tuple[str, object]] = set()
        self._histories: dict[tuple[Place, str], list[Version]] = {}

    def around_operation(self, operation: Operation, named: Sequence[Operation]) -> None:
        id, drawn = operation.id, self._sketch.add(operation.id)
        drawn.focus, drawn.answers = True, operation.kind == "generate"
        self._name(named)
        match operation.kind:
            case "generate":
                self._turns(id)
                self._prompt(id)
                self._remembered_from(id)
            case "retrieve" | "read":
                self._fed(id)
                self._hits(id, {use.rank for use in self._graph.links.uses_of(id)})
            case "summarize":
                self._summary(id)
                self._fed(id)
            case "extract":
                self._origin(id)
                self._outputs(id, self._change_and_reach)
                self._fed(id)
            case "embed":
                self._origin(id)
                self._outputs(id, self._change)
            case "write" | "update" | "delete":
                self._change_and_reach(id)
        self._origin(id)
        self._machinery(id, everything=True)

    def around_memory(self, history: list[Version], named: Sequence[Operation]) -> None:
        """Collections may share an id, and then each has a memory of its own."""
        newest = sorted({version.place: version for version in history}.values(), key=lambda version: -version.since)
        focus = self._sketch.add(node_of(newest[0]))
        focus.focus, focus.versions = True, [newest[0]]
        self._name(named)
        drawn = 0
        while drawn < len(newest) and (drawn == 0 or self._sketch.has_room()):
            self._version(newest[drawn])
            self._reach_of_memory(newest[drawn])
            drawn += 1
        if len(newest) > 1:
            which = "Each is drawn" if drawn == len(newest) else f"The {drawn:,} that changed last are drawn"
            self.notes.append(f"{len(newest):,} collections hold a memory with this id. {which}.")

    def _name(self, operations: Sequence[Operation]) -> None:
        for operation in operations:
            self._sketch.add(operation.id).named = True
        for operation in operations:
            if self._sketch.has_room():
                self._step(operation.id)
        self._sketch.keep_room()

    def _step(self, id: str, about: str = "") -> None:
        """Any operation, with what led to it."""
        kind = self._sketch.head(id).kind
        if kind in _CHANGES:
            self._change(id)
        elif kind == "summarize":
            self._summary(id)
        else:
            self._origin(id, about)

    # Into a prompt

    def _prompt(self, answer: str) -> None:
        sources = [link.other for link in reversed(self._sketch.into(answer))]
        searches = [head for head in sources if head.kind in _SEARCHES]
        notes = [head for head in sources if head.kind in ("summarize", "extract")]
        calls = [head for head in sources if head.kind == "generate"]

        def search(id: str) -> None:
            self._origin(id)
            self._hits(id, {use.rank for use in self._sketch.uses_in(answer) if use.source == id})

        fan = partial(self._fan, target=answer, remark="that fed the prompt", anyway=1)
        fan("searches", ("search", "searches"), "retrieved", _stops(searches), search, _SOURCES)
        fan("notes", _CALLS, "extracted", _stops(notes), self._step, _USED)
        if len(calls) > 1:
            fan("calls", ("model call", "model calls"), "said", _stops(calls), self._origin, _SOURCES)
        # In a loop of tool calls, what the earlier searches found is still in the prompt.
        for call in calls[:1]:
            if self._sketch.has_room() and asks_for_tools(self._sketch.operation(call.id)):
                fed = any(link.other.kind in _SEARCHES for link in self._sketch.into(call.id))
                self._sketch.add(call.id).answers |= fed
                self._prompt(call.id)

    def _turns(self, answer: str) -> None:
        earlier = self._graph.links.chain(answer, "generate", MOST_COUNTED, backward=True)
        turns = [*reversed(earlier), Stop(answer, self._sketch.head(answer).started_at)]
        series = Series("turns", ("turn", "turns"), "earlier in this chat", "said", turns, self._origin)
        self._sketch.offer(replace(series, cut=len(earlier) == MOST_COUNTED, holds_fans=True), earlier[:_TURNS])

    def _hits(self, search: str, used: set[int]) -> None:
        fed_a_prompt = any(link.other.kind == "generate" for link in self._sketch.out_of(search))
        hits = self._graph.memories.returned_by(search)
        fan, quietly = partial(self._versions, target=search), partial(self._version, origin=False)
        if not fed_a_prompt:
            fan("used", hits, self._version, _USED, "that the search returned")
            return
        unused = [hit for rank, hit in enumerate(hits, 1) if rank not in used]
        fan("used", [hits[rank - 1] for rank in sorted(used)], self._version, _USED, "that reached the prompt")
        fan("left", [hit for hit in unused if hit.text], quietly, _LEFT_OUT, "returned, and left out of the prompt")
        fan("blank", [hit for hit in unused if not hit.text], quietly, _LEFT_OUT, "returned with no text to look for")

    # Back to where it was said

    def _origin(self, id: str, about: str = "") -> None:
        drawn = self._sketch.add(id)
        drawn.about = drawn.about or about
        if not self._first("origin", (id, about)):
            return
        sources = [link.other for link in reversed(self._sketch.into(id))]
        kind = self._sketch.head(id).kind
        if kind != "generate":
            makers = [h for h in sources if h.kind == "extract" or (h.kind == "summarize" and kind != "summarize")]
            turns = self._closest([head for head in sources if head.kind == "generate"], about)
            fan = partial(self._fan, target=id, remark="that it was made from")
            follow = partial(self._step, about=about)
            fan("makers", _CALLS, "extracted", _stops(makers), follow, 1, anyway=1)
            shown = _SOURCES if drawn.focus else 0 if kind == "summarize" and not about else 1
            fan("said", ("turn", "turns"), "said", _stops(turns), follow, shown, anyway=1)
            if not makers and not turns and handed_over(self._sketch.operation(id)):
                said = self._sketch.add(said_in(id))
                said.handed_to, said.about = id, said.about or about
        self._machinery(id, everything=self._plumbing)

    def _closest(self, turns: list[Head], about: str) -> list[Head]:
        """The turn that shares most words with the memory comes first."""
        if len(turns) < 2 or not about:
            return turns
        compared = sorted(
            turns[:_TURNS_COMPARED], key=lambda t: -likeness(about, said_by_user(self._graph, t.id) or "")
        )
        return compared + turns[_TURNS_COMPARED:]

    def _machinery(self, id: str, *, everything: bool) -> None:
        """Embeddings, and searches made while adding: those that failed, or all."""
        kind = self._sketch.head(id).kind
        kinds: tuple[Kind, ...] = ("embed", *_SEARCHES) if kind == "extract" else ("embed",)
        before = [link.other for link in self._sketch.into(id) if link.other.kind in kinds]
        before = sorted((head for head in before if everything or not head.ok), key=lambda head: head.ok)
        lane: Lane = "memory" if kind in _CHANGES else "retrieved" if kind in _SEARCHES else "extracted"
        fan = partial(self._fan, shown=_SOURCES, anyway=1)
        fan("helpers", _CALLS, lane, _stops(before), self._origin, remark="made for it", target=id)
        if kind == "extract":
            failed = [link.other for link in self._sketch.out_of(id) if not link.other.ok]
            fan("failed", _CALLS, "memory", _stops(failed), self._sketch.add, remark="that failed", source=id)

    # A memory's versions

    def _change(self, id: str) -> None:
        written, change = self._sketch.written_by(id), self._sketch.operation(id).detail
        text = change.text if isinstance(change, Change) else None
        self._origin(id, text or (written[0].text if written else None) or "")
        if len(written) == 1 or (written and written[0].live):
            for version in written[:_OUTPUTS]:
                self._version(version)
        elif written:
            self._wiped(id)
        elif isinstance(change, Change) and change.memory:
            # It changed nothing, so the memory is shown as it stayed.
            at = self._sketch.operation(id).started_at
            for version in [v for v in history_of(self._graph, change.place, change.memory) if v.since <= at][-1:]:
                self._version(version)

    def _wiped(self, delete: str) -> None:
        """One call may delete a whole collection. Unless it is the centre, its other victims are only counted."""
        if self._sketch.drawn[delete].focus:
            writers = [link.other for link in reversed(self._sketch.into(delete)) if link.other.kind in _CHANGES]
            noun, remark = ("write", "writes"), "whose memories it deleted"
            self._fan("wiped", noun, "memory", _stops(writers), self._change, _OUTPUTS, remark=remark, target=delete)

    def _version(self, version: Version, *, origin: bool = True) -> None:
        """With the versions next to it, and the memory's first and last."""
        self._one_version(version, origin=origin)
        history = self._history(version)
        if len(history) < 2 or not self._first("versions", (version.number, origin)):
            return
        at = next(at for at, other in enumerate(history) if other.number == version.number)
        near = [len(history) - 1, at - 1, at + 1, 0] if origin else [len(history) - 1]
        by_node = {node_of(other): other for other in history}
        series = Series(
            f"versions:{tag_of(history[0])}",
            ("version", "versions"),
            "of the same memory",
            "memory",
            [stop_of(other) for other in history],
            lambda node: self._one_version(by_node[node], origin=origin),
        )
        self._sketch.offer(series, [stop_of(history[i]) for i in near if 0 <= i < len(history) and i != at])

    def _one_version(self, version: Version, *, origin: bool) -> None:
        drawn = self._sketch.add(node_of(version))
        if version not in drawn.versions:
            drawn.versions.append(version)
        if version.written_by and origin:
            self._origin(version.written_by, version.text or "")

    def _history(self, version: Version) -> list[Version]:
        key = version.place, version.memory
        if key not in self._histories:
            self._histories[key] = history_of(self._graph, *key)
            self._sketch.histories.append(self._histories[key])
        return self._histories[key]

    def _summary(self, id: str) -> None:
        """A rolling summary is a memory whose versions are the calls that wrote it."""
        self._origin(id)
        if not self._first("summary", id):
            return
        earlier, later = (self._graph.links.chain(id, "summarize", MOST_COUNTED, backward=b) for b in (True, False))
        versions = [*reversed(earlier), Stop(id, self._sketch.head(id).started_at), *later]
        noun, name = ("version", "versions"), f"summaries:{versions[0].id}"
        series = Series(name, noun, "of the same summary", "memory", versions, self._sketch.add)
        self._sketch.offer(replace(series, cut=MOST_COUNTED in (len(earlier), len(later))), earlier[:1] + later[:1])

    # Forward to the answers

    def _remembered_from(self, turn: str) -> None:
        """Most turns are handed to an extractor that finds nothing in them. That is counted, and not drawn."""

        def is_telling(head: Head) -> bool:
            call = self._sketch.operation(head.id).detail
            extraction = call.extraction if isinstance(call, ModelCall) else None
            return not (head.ok and extraction and not extraction.candidates and not extraction.flaw)

        def draw(id: str) -> None:
            self._step(id)
            if self._sketch.head(id).kind == "extract":
                self._outputs(id, self._change)

        takers = [link.other for link in self._sketch.out_of(turn)]
        takers = [head for head in takers if head.kind in ("extract", "summarize", *_CHANGES)]
        if takers and (len(takers) > _OUTPUTS or any(map(is_telling, takers))):
            remark = "to remember this turn"
            self._fan("kept", _CALLS, "extracted", _stops(takers), draw, 1, remark=remark, source=turn)

    def _outputs(self, maker: str, change: Callable[[str], None]) -> None:
        def draw(id: str) -> None:
            kind = self._sketch.head(id).kind
            if kind in _CHANGES:
                change(id)
            else:
                self._origin(id)
            if kind == "extract":
                self._outputs(id, change)

        if self._first("outputs", maker):
            embeds = self._sketch.head(maker).kind == "embed"
            kinds = ("extract", *_CHANGES, *(_SEARCHES if embeds else ()))
            made = [link.other for link in self._sketch.out_of(maker) if link.other.kind in kinds]
            noun, remark = _CALLS, "that it led to"
            self._fan("led", noun, "memory", _stops(made), draw, _OUTPUTS, remark=remark, source=maker, anyway=1)

    def _change_and_reach(self, id: str) -> None:
        self._change(id)
        alone = self._sketch.drawn[id].focus
        for version in self._sketch.written_by(id)[:_OUTPUTS]:
            if version.live:
                self._reach(version, _ANSWERS if alone else 1)
            elif alone and len(self._sketch.written_by(id)) == 1:
                self._reach_of_memory(version)

    def _reach_of_memory(self, version: Version) -> None:
        drawn = [v for v in reversed(self._history(version)) if v.live and node_of(v) in self._sketch.drawn]
        for position, live in enumerate(drawn):
            self._reach(live, 1 if position else _ANSWERS)

    def _reach(self, version: Version, shown: int) -> None:
        """The newest searches that returned it."""
        returns = self._graph.links.returns(version.number, MOST_COUNTED)
        groups: defaultdict[str, list[Stop]] = defaultdict(list)
        for search, kind, reach in returns:
            groups["listed" if (kind, reach) == ("read", "nothing") else reach].append(search)

        def draw(search: str) -> None:
            self._origin(search)
            self._fed(search, 1)

        def fan(name: str, members: list[Stop], shown: int, remark: str) -> None:
            noun, source, cut = ("search", "searches"), node_of(version), len(returns) == MOST_COUNTED
            name, quiet = f"{name}:{tag_of(version)}", name != "reached"
            series = Series(name, noun, remark, "retrieved", members, draw, source, quiet=quiet, cut=cut)
            self._sketch.offer(series, _wanted(members, shown))

        fan("reached", groups["prompt"], shown, "that brought it into a prompt")
        fan("returned", groups["nothing"], 0 if groups["prompt"] else shown, "from which it reached no recorded prompt")
        if self._plumbing:
            fan("consulted", groups["extractor"] + groups["listed"], 1, "made to add or to list memories")

    def _fed(self, source: str, shown: int = _ANSWERS) -> None:
        def draw(id: str) -> None:
            self._sketch.add(id).answers = True

        takers = [link.other for link in reversed(self._sketch.out_of(source))]
        answers = _stops(head for head in takers if head.kind == "generate")
        noun, remark = ("answer", "answers"), "that it fed"
        self._fan("fed", noun, "answered", answers, draw, shown, remark=remark, source=source, anyway=1)
        if self._sketch.head(source).kind in _SEARCHES:
            for extraction in [head for head in takers if head.kind == "extract"][:1]:
                self._sketch.add(extraction.id)

    # Series

    def _fan(
        self,
        name: str,
        noun: tuple[str, str],
        lane: Lane,
        members: Sequence[Stop],
        draw: Callable[[str], object],
        shown: int,
        *,
        remark: str,
        source: str | None = None,
        target: str | None = None,
        anyway: int = 0,
    ) -> None:
        series = Series(f"{name}:{source or target}", noun, remark, lane, members, draw, source, target)
        self._sketch.offer(series, _wanted(members, shown), anyway=anyway)

    def _versions(
        self, name: str, hits: list[Version], draw: Callable[[Version], None], shown: int, remark: str, *, target: str
    ) -> None:
        """A memory API's add may have written several of the hits."""
        by_node: defaultdict[str, list[Version]] = defaultdict(list)
        for hit in hits:
            by_node[node_of(hit)].append(hit)

        def draw_all(node: str) -> None:
            for version in by_node[node][:_OUTPUTS]:
                draw(version)

        members, noun = [stop_of(hit) for hit in hits], ("memory", "memories")
        series = Series(f"{name}:{target}", noun, remark, "memory", members, draw_all, None, target, name == "left")
        self._sketch.offer(series, _wanted(members, shown), anyway=name == "used")

    def _first(self, step: str, subject: object) -> bool:
        new = (step, subject) not in self._done
        self._done.add((step, subject))
        return new


def _stops(heads: Iterable[Head]) -> list[Stop]:
    return [Stop(head.id, head.started_at) for head in heads]


def _wanted(members: Sequence[Stop], shown: int) -> Sequence[Stop]:
    """A fold of one would take as much room as what it holds."""
    return members if len(members) == shown + 1 else members[:shown]
