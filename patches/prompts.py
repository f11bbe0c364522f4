"""Applying prompt changes to a model call."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from ..model import Alteration, Rewording
from .changes import PromptChange
from .document import Document
from .model_apis import Layout, Parts

_GAP = "\n\n"


class _Instructions:
    """One message. Offsets are into its parts joined by line breaks, which is the text that a recording shows."""

    def __init__(self, body: Document, parts: Parts, changes: Mapping[str, PromptChange]) -> None:
        self._body, self._parts = body, parts
        self._texts = [str(body.get(*part)) for part in parts]
        self._before: list[str] = []
        self._after: list[str] = []
        # What this patch added on an earlier pass is set aside, so that it is neither matched nor added again.
        for change in reversed(list(changes.values())):
            if change.prepend and self._texts[0].startswith(change.prepend + _GAP):
                self._before.append(change.prepend + _GAP)
                self._texts[0] = self._texts[0].removeprefix(self._before[-1])
            if change.append and self._texts[-1].endswith(_GAP + change.append):
                self._after.insert(0, _GAP + change.append)
                self._texts[-1] = self._texts[-1].removesuffix(self._after[0])
        self.as_sent = "\n".join(self._texts)

    def replace(self, pairs: Mapping[str, str]) -> Iterator[Rewording]:
        """In one pass, longest first. A value that holds its own key is passed over where it stands already."""
        table = {new: new for old, new in pairs.items() if old in new} | {old: new for old, new in pairs.items() if old}
        if not any(table):
            return
        pattern = re.compile("|".join(map(re.escape, sorted(filter(None, table), key=len, reverse=True))))
        offset = sum(map(len, self._before))
        for index, text in enumerate(self._texts):
            for match in pattern.finditer(text):
                if (new := table[match[0]]) != match[0]:
                    yield Rewording(offset + match.start(), match[0], new)
                    offset += len(new) - len(match[0])
            self._texts[index] = pattern.sub(lambda match: table[match[0]], text)
            offset += len(text) + 1

    def prepend(self, text: str | None) -> Iterator[Rewording]:
        if text and text + _GAP not in self._before:
            self._before.insert(0, text + _GAP)
            yield Rewording(0, "", text + _GAP)

    def append(self, text: str | None) -> Iterator[Rewording]:
        if text and _GAP + text not in self._after:
            yield Rewording(len("\n".join(self._whole())), "", _GAP + text)
            self._after.append(_GAP + text)

    def save(self) -> None:
        for part, text in zip(self._parts, self._whole(), strict=True):
            if text != self._body.get(*part):
                self._body.put(part, text)

    def _whole(self) -> list[str]:
        texts = list(self._texts)
        texts[0] = "".join(self._before) + texts[0]
        texts[-1] += "".join(self._after)
        return texts


def change_call(body: Document, layout: Layout, changes: Mapping[str, PromptChange]) -> Iterator[Alteration]:
    messages = [_Instructions(body, parts, changes) for parts in layout.instructions]
    picked = {
        label: message
        for label, change in changes.items()
        if (message := next((each for each in messages if change.when in each.as_sent), None))
    }
    # Where several changes set one number, the last has its way.
    capping = [label for label in picked if changes[label].max_tokens is not None][-1:]
    tempering = [label for label in picked if changes[label].temperature is not None][-1:]
    for label, message in picked.items():
        change = changes[label]
        replaced = list(message.replace(change.replace))
        prepended, appended = list(message.prepend(change.prepend)), list(message.append(change.append))
        notes = [
            *([f"replaced text in {len(replaced)} place{'s' * (len(replaced) > 1)}"] if replaced else ()),
            *(["put text before the instructions"] if prepended else ()),
            *(["put text after the instructions"] if appended else ()),
            *(note for cap in layout.caps if label in capping for note in body.set_number(cap, change.max_tokens)),
            *(body.set_number(layout.temperature, change.temperature) if label in tempering else ()),
        ]
        if notes:
            yield Alteration(label, ", ".join(notes), (*replaced, *prepended, *appended))
    for message in messages:
        message.save()
