"""A recorded prompt, and the splices that put a memory into it or take one out, as the agent would have written it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from ...errors import InputError
from ...model import ModelCall, Operation
from ...store import Recording
from ...text import WORD, plain
from ..judges import Judge
from ..lineage.kept import whole_prompt
from ..lineage.spans import Haystack, contains
from ..verdicts.case import Case
from .bodies import Splice, rewrite, spliced
from .pasting import BULLET, as_json, line_before, line_start
from .requests import Request

_NOTHING = "…"
"""Stands for a message whose text is all gone, since providers refuse an empty one."""
_OWN_HEADING = "Known from earlier conversations:"
_HEADING = re.compile(
    r"(?im)^.{0,80}\b(?:memor(?:y|ies)|context|notes|facts|know about|history|summary)\b.{0,40}(?<!</)[:>][ \t]*$"
)
_BULLET = re.compile(r"[ \t]*(?:(?:[-*•]|\d+[.)])[ \t]+)?")
_BULLETED = re.compile(r"\n+[ \t]*(?:[-*•]|\d+[.)])[ \t]+(\S.*)")
_BEFORE_AN_ITEM = re.compile(rf"{_BULLET.pattern}(?:[\[(<][^\])>]*[\])>]:?[ \t]*)*\W*")
_AFTER_AN_ITEM = re.compile(r"[^\w\[(<]*(?:[\[(<][^\])>]*[\])>][^\w\[(<]*)*")
"""What may share a memory's line and still belong to it: a bullet, a date, a score, a tag."""
_RULE = re.compile(r"\n(?:[-=*_#\s]*\n)?")
_OPENS_A_STRING = re.compile(r"""(?:(?P<field>["']\w+["']:\s*)|[\[,]\s*)(?P<quote>["'])\Z""")
_LOOK_BACK = 80


class Slot(NamedTuple):
    """Where a memory or a summary stands in the request's messages."""

    message: int
    start: int
    end: int
    text: str
    memory: str | None = None
    written_by: str | None = None
    source: str | None = None
    """The search that returned it, or the call that wrote the summary."""
    is_foreign: bool = False


class Prompt:
    def __init__(self, recording: Recording, operation: Operation, judge: Judge, user: str | None = None) -> None:
        if not isinstance(operation.detail, ModelCall):
            raise InputError(
                f"{operation.id} is of the kind {operation.kind}. Replay sends only calls of the kinds generate, "
                "extract and summarize, and never one to a store. `memtap ops --kind generate` lists the answers."
            )
        if (request := Request.of(recording, operation)) is None:
            raise InputError(f"The journal no longer holds the request of {operation.id}, so it cannot be sent again.")
        self.operation, self.call = operation, operation.detail
        self.case = Case(recording.graph, operation, judge, user, None)
        self.as_recorded = request
        self._texts = [message.text for message in self.call.messages]
        roles = [message.role for message in self.call.messages]
        self._asked_at = max((at for at, role in enumerate(roles) if role == "user"), default=len(roles) - 1)
        self._instructed_at = roles.index("system") if "system" in roles else 0

    def edited(self, edits: Sequence[Splice]) -> Request:
        emptied = [
            Splice(at, 0, len(self._texts[at]), _NOTHING)
            for at in sorted({edit.message for edit in edits})
            if not spliced(self._texts[at], [edit for edit in edits if edit.message == at]).strip()
        ]
        return self.as_recorded._replace(body=rewrite(self.as_recorded.body, self.call, [*edits, *emptied]))

    # Where the memories are

    @cached_property
    def slots(self) -> list[Slot]:
        """In the prompt's order. Where lineage traced none, the list under a heading such as `Memories:`."""
        found = {slot[:2]: slot for slot in (list(self._traced()) or self._listed())}
        return [found[place] for place in sorted(found)]

    def _traced(self) -> Iterator[Slot]:
        case = self.case
        positions = whole_prompt(case.graph, self.operation, self.call).positions
        sent = {position: at for (call, at), position in positions.items() if call == self.operation.id}
        hits = {item.use: item for item in case.returned if item.use}
        for use in case.uses:
            if (at := sent.get(use.message)) is not None:
                hit = hits.get(use)
                slot = self._slot(at, use.start, use.end, (hit and hit.version.text) or "")
                if hit is None:
                    yield slot._replace(written_by=use.written_by or use.source, source=use.source)
                else:
                    is_foreign = not case.is_mine(hit.version)
                    yield Slot(*slot[:4], hit.version.memory, use.written_by, use.source, is_foreign)

    def _listed(self) -> Iterator[Slot]:
        if recall := self.case.recall:
            yield from (slot for text in recall.memories for slot in self.find(text)[:1])
        elif heading := self._heading():
            at, position = heading
            while item := _BULLETED.match(self._texts[at], position):
                yield Slot(at, item.start(1), position := item.end(), item[1])

    def _heading(self) -> tuple[int, int] | None:
        """The message and the end of its last line that announces memories."""
        for at in (self._instructed_at, self._asked_at) if self._texts else ():
            if found := [line for line in _HEADING.finditer(self._texts[at]) if "</" not in line[0]]:
                return at, found[-1].end()
        return None

    def _slot(self, at: int, start: int, end: int, whole: str) -> Slot:
        """Lineage's spans run from word to word. This takes in the text's own marks on either side."""
        text = self._texts[at]
        if words := list(WORD.finditer(whole)):
            before, after = whole[: words[0].start()].lstrip(), whole[words[-1].end() :].rstrip()
            start -= len(before) * text.endswith(before, 0, start)
            end += len(after) * text.startswith(after, end)
        elif text[end : end + 1] in (".", "!", "?", "。"):
            end += 1
        return Slot(at, start, end, text[start:end])

    def find(self, text: str) -> list[Slot]:
        """Wherever the words stand, whatever their case and escaping."""
        spans = Haystack(dict(enumerate(self._texts))).find(text)
        return [self._slot(span.message, span.start, span.end, text) for span in spans]

    def holding(self, text: str) -> list[Slot]:
        """The memories that are this text; else those that it is a part or the whole of; else its bare places."""
        same = [slot for slot in self.slots if plain(slot.text) == plain(text)]
        near = (slot for slot in self.slots if contains(slot.text, text) or contains(text, slot.text))
        return same or list(near) or self.find(text)

    # Splices

    def changing(self, add: Sequence[str] = (), remove: Collection[Slot] = ()) -> list[Splice]:
        """Facts go ahead of the other memories, as the best hits would stand, and in their format."""
        return [
            *(self._adding(add, remove) if add else ()),
            *(cut for slot in remove for cut in self._cuts(slot, remove)),
        ]

    def _cuts(self, slot: Slot, removed: Collection[Slot]) -> Iterator[Splice]:
        """A memory on a line of its own takes with it the rule or blank line that parts it from its neighbour."""
        text, line = self._texts[slot.message], self._line(slot)
        if line is None:
            yield Splice(slot.message, slot.start, slot.end)
            return
        neighbours = self._in_message(slot.message)
        rule = _RULE.match(text, line[1])
        is_last = all(other.start <= slot.start for other in neighbours)
        yield Splice(slot.message, line[0], min(len(text), rule.end() if rule and not is_last else line[1] + 1))
        last_kept = [self._line(other) for other in neighbours if other not in removed][-1:]
        if is_last and slot in neighbours:
            for _, end in filter(None, last_kept):
                if rule := _RULE.match(text, end):
                    yield Splice(slot.message, end + 1, rule.end())

    def _adding(self, facts: Sequence[str], removed: Collection[Slot]) -> list[Splice]:
        if not self._texts:
            raise InputError(f"The request of {self.operation.id} holds no message to put a fact into.")
        if self.slots:
            return [self._beside(self._in_message(self.slots[-1].message), facts, removed)]
        lines = "".join(f"\n{BULLET}{fact}" for fact in facts)
        if heading := self._heading():
            return [Splice(heading[0], heading[1], heading[1], lines)]
        at, end = self._instructed_at, len(self._texts[self._instructed_at])
        if self.call.messages[at].role == "system":
            return [Splice(at, end, end, f"\n\n{_OWN_HEADING}{lines}")]
        return [Splice(self._asked_at, 0, 0, f"{_OWN_HEADING}{lines}\n\n")]

    def leaving_only(self, facts: Sequence[str]) -> list[Splice]:
        """The instructions, the question and these facts: no other memory, and none of the earlier chat."""
        edits = self.changing(facts, self.slots)
        kept = {edit.message for edit in edits if edit.text}
        chat = [
            Splice(at, 0, len(message.text))
            for at, message in enumerate(self.call.messages[: self._asked_at])
            if message.role != "system" and message.text and at not in kept
        ]
        return [*edits, *chat]

    def instructing(self, instructions: str) -> list[Splice]:
        """In place of the instructions. Memories, a question or a transcript in the same message stay."""
        if not self._texts:
            raise InputError(f"The request of {self.operation.id} holds no instructions to replace.")
        at, text = self._instructed_at, self._texts[self._instructed_at]
        is_system = self.call.messages[at].role == "system"
        data = [*self.slots, *(slot for given in self._given(is_system) for slot in self.find(given)[-1:])]
        if not (starts := [slot.start for slot in data if slot.message == at]):
            return [Splice(at, 0, len(text), instructions) if is_system else Splice(at, 0, 0, f"{instructions}\n\n")]
        kept = line_start(text, min(starts))
        above = line_start(text, max(len(text[:kept].rstrip()) - 1, 0))
        if above and text[above:kept].rstrip().endswith((":", ">")):
            kept = above
        return [Splice(at, 0, kept, f"{instructions}\n\n")]

    def _given(self, is_system: bool) -> list[str]:
        if is_system:
            return []
        if extraction := self.call.extraction:
            return [
                *(said.text for said in (*extraction.earlier, *extraction.new)),
                *extraction.existing,
                *extraction.facts,
            ]
        return [self.case.question] if self.operation.kind == "generate" else []

    def _in_message(self, message: int) -> list[Slot]:
        return [slot for slot in self.slots if slot.message == message]

    def _around(self, slot: Slot) -> tuple[str, str]:
        """The rest of the slot's first line and of its last."""
        text = self._texts[slot.message]
        end = text.find("\n", slot.end)
        return line_before(text, slot.start), text[slot.end : len(text) if end < 0 else end]

    def _line(self, slot: Slot) -> tuple[int, int] | None:
        """The slot's line or lines, if nothing stands there that is not its own."""
        before, after = self._around(slot)
        is_alone = _BEFORE_AN_ITEM.fullmatch(before) or (slot.message in self._labelled and slot in self.slots)
        if is_alone and _AFTER_AN_ITEM.fullmatch(after) and not self._in_string(slot):
            return slot.start - len(before), slot.end + len(after)
        return None

    @cached_property
    def _labelled(self) -> set[int]:
        """Messages in which each memory has a line that opens with a label of its own, such as a date or a speaker."""

        def is_labelled(slots: list[Slot]) -> bool:
            labels = [self._around(slot)[0] for slot in slots]
            is_list = len(slots) > 1 or bool(_BULLETED.match(f"\n{labels[0]}"))
            return (
                is_list
                and all(0 < len(label) <= _LOOK_BACK for label in labels)
                and all(
                    "\n" in self._texts[first.message][first.end : second.start] for first, second in pairwise(slots)
                )
            )

        return {message for message in {slot.message for slot in self.slots} if is_labelled(self._in_message(message))}

    def _in_string(self, slot: Slot) -> re.Match[str] | None:
        return _OPENS_A_STRING.search(self._texts[slot.message], max(0, slot.start - _LOOK_BACK), slot.start)

    def _beside(self, slots: Sequence[Slot], facts: Sequence[str], removed: Collection[Slot]) -> Splice:
        first, text = slots[0], self._texts[slots[0].message]
        at, added = first.start, "".join(f"{fact} " for fact in facts)
        if string := self._in_string(first):
            quoted = [as_json(fact) if string["quote"] == '"' else repr(fact) for fact in facts]
            record = text.rfind("{", 0, first.start)
            if not string["field"]:
                at, added = string.start("quote"), "".join(f"{each}, " for each in quoted)
            elif record > 0 and "}" not in text[record : first.start] and text[:record].rstrip().endswith("["):
                at, added = record, "".join(f"{{{string['field']}{each}}}, " for each in quoted)
            else:
                added = "".join(f"{each[1:-1]} " for each in quoted)
        elif line := self._line(first):
            bullet, rule = _BULLET.match(text, line[0], first.start), _RULE.match(text, line[1])
            between = rule[0] if rule and slots[1:] else "\n"
            added = between.join((bullet[0] if bullet else "") + fact for fact in facts)
            at, added = line[0], added + ("\n" if all(slot in removed for slot in slots) else between)
        return Splice(first.message, at, at, added)
