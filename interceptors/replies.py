"""An extractor's reply, which should be `{key: [items]}`: whether its library can use it, and what it proposed."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from ..model import Candidate, Extraction, ModelCall
from .payload import NULL, Json, parse

ReplyFlaw = Literal["truncated", "blank", "in_reasoning", "wrapped", "unparsable"]
Action = Literal["add", "update", "delete", "none"]

_THOUGHT = re.compile(r"<think>(.*?)(?:</think>|\Z)", re.DOTALL)
_FENCED = re.compile(r"```[a-zA-Z0-9]*+(.*?)```", re.DOTALL)
_ANY_LIST = re.compile(r'\[(?=\s*["{])')
_LISTED = re.compile(r"^[ \t]*(?:[-*•]|\d+[.)])[ \t]+(\S.*)", re.MULTILINE)
_MOST_PIECES = 64
_SEPARATOR = re.compile(r"[\s,]*")
_decode_prefix = json.JSONDecoder(strict=False).raw_decode


class Reply(NamedTuple):
    text: str | None
    """None when the call failed before the model said anything."""
    reasoning: str
    cut: bool

    def items(self, key: str) -> tuple[list[Json], ReplyFlaw | None]:
        """The items under `key`. With a flaw, they are what could be salvaged."""
        if self.text is None:
            return [], None
        if (whole := parse_unfenced(self.text)) is not None:
            return _listed(whole, key)
        text = _THOUGHT.sub("", self.text).strip()
        if not text:
            return self._unsaid(key, self.text)
        if (whole := parse_unfenced(text)) is not None:
            return _listed(whole, key)
        if (inner := _amid_prose(text))[key].is_list:
            return list(inner[key]), "wrapped"
        return _salvage(text, key) or _salvage(text, None), "truncated" if self.cut else "unparsable"

    def array(self) -> tuple[list[Json], ReplyFlaw | None]:
        """The items of a reply that should be a bare array, for a library that finds one in a code block."""
        if (whole := json_in(self.text or "")).is_list:
            return list(whole), None
        return _salvage(_THOUGHT.sub("", self.text or ""), None), self.flaw()

    def flaw(self) -> ReplyFlaw | None:
        """What is wrong with a reply in which its library did not find what it asked for."""
        if self.text is None:
            return None
        return "truncated" if self.cut else "unparsable" if _THOUGHT.sub("", self.text).strip() else "blank"

    def _unsaid(self, key: str, text: str) -> tuple[list[Json], ReplyFlaw]:
        found = _salvage("\n".join([self.reasoning, *_THOUGHT.findall(text)]), key)
        if self.cut:
            return found, "truncated"
        return found, "in_reasoning" if found else "blank"


def parse_unfenced(text: str) -> Json | None:
    fenced = _FENCED.fullmatch(text.strip())
    return parse(fenced[1] if fenced else text)


def json_in(text: str) -> Json:
    """The reply as JSON; or else its first code block, or what stands between its outermost braces."""
    text = _THOUGHT.sub("", text)
    return whole if (whole := parse_unfenced(text)) is not None else _amid_prose(text)


def pieces_of(text: str) -> list[str]:
    """What a program may cut out of a reply that is not bare JSON: the strings of JSON inside it, or a list's items."""
    if parse(text) is not None:
        return []
    return (list(_strings(json_in(text))) or _LISTED.findall(text))[:_MOST_PIECES]


def _strings(whole: Json) -> Iterator[str]:
    pending = [whole]
    for value in pending:
        pending += [*value, *(member for _, member in value.items())]
        if value.text:
            yield value.text


def _listed(whole: Json, key: str) -> tuple[list[Json], ReplyFlaw | None]:
    if whole[key].is_list or (key in whole and not whole[key]) or whole.raw == {}:
        return list(whole[key]), None
    lists = (member for _, member in whole.items() if member.is_list)
    return (whole[key] or next(lists, whole)).each(), "unparsable"


def _amid_prose(text: str) -> Json:
    fenced = _FENCED.search(text)
    return (fenced and parse(fenced[1])) or parse(text[text.find("{") : text.rfind("}") + 1]) or NULL


def _salvage(text: str, key: str | None) -> list[Json]:
    """The whole items of the last list under `key`, as a model's last draft is its best; or of the first list."""
    if key is None:
        opening = _ANY_LIST.search(text)
    else:
        opening = max(re.finditer(rf'"{key}"\s*:\s*\[', text), key=re.Match[str].end, default=None)
    found: list[Json] = []
    position = opening.end() if opening else len(text)
    while separator := _SEPARATOR.match(text, position):
        try:
            item, position = _decode_prefix(text, separator.end())
        except (ValueError, RecursionError):
            break
        found.append(Json(item))
    return found


def proposed_text(item: Json) -> str | None:
    return item.text or item.first("text", "fact", "memory", "content").text


def candidate_of(item: Json, action: Action = "add", target: str | None = None) -> Candidate | None:
    text = proposed_text(item)
    if not text:
        return None
    return Candidate(
        text=text,
        action=action,
        target=target,
        attributed_to=item["attributed_to"].text,
        reasoning=item.first("reasoning", "reason").text,
        importance=item.first("importance", "importance_score", "score").number,
    )


Recogniser = Callable[[ModelCall, Reply], Extraction | None]
"""Reads a model call as one memory library's extraction, or gives None."""
