"""Where each model API keeps a call's instructions, its token cap and its temperature."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from .document import Document, Path

Parts = list[Path]
"""The strings that make up one message."""

_REFUSES_MAX_TOKENS = re.compile(r"(?:^|/)(?:o\d|gpt-[5-9])")
"""OpenAI's reasoning models take only the newer name, which many compatible servers ignore."""


class Layout(NamedTuple):
    instructions: list[Parts]
    """The system messages, or else the first message."""
    caps: list[Path]
    temperature: Path


def _parts(body: Document, *content: str | int) -> Parts:
    """Of a string or a list of parts. Images, audio and files have no text."""
    paths = (part if isinstance(body.get(*part), str) else (*part, "text") for part in body.each(*content))
    return [path for path in paths if isinstance(text := body.get(*path), str) and text]


def _instructions(body: Document, system: Parts, turns: list[Path], content: str = "content") -> list[Parts]:
    def parts(turn: Path) -> Parts:
        return _parts(body, *turn) if isinstance(body.get(*turn), str) else _parts(body, *turn, content)

    among_turns = [parts(turn) for turn in turns if str(body.get(*turn, "role")).lower() in ("system", "developer")]
    return list(filter(None, [system, *among_turns])) or list(filter(None, map(parts, turns[:1])))


def _chat(body: Document) -> Layout:
    newer, older = ("max_completion_tokens",), ("max_tokens",)
    caps: list[Path] = [cap for cap in (newer, older) if body.get(*cap) is not None]
    usual = newer if _REFUSES_MAX_TOKENS.search(str(body.get("model"))) else older
    return Layout(_instructions(body, [], body.each("messages")), caps or [usual], ("temperature",))


def _responses(body: Document) -> Layout:
    instructions = _instructions(body, _parts(body, "instructions"), body.each("input"))
    return Layout(instructions, [("max_output_tokens",)], ("temperature",))


def _anthropic(body: Document) -> Layout:
    instructions = _instructions(body, _parts(body, "system"), body.each("messages"))
    return Layout(instructions, [("max_tokens",)], ("temperature",))


def _gemini(body: Document) -> Layout:
    system = body.spelling((), "systemInstruction", "system_instruction")
    settings = body.spelling((), "generationConfig", "generation_config")
    cap = body.spelling((settings,), "maxOutputTokens", "max_output_tokens")
    instructions = _instructions(
        body, _parts(body, system, "parts") or _parts(body, system), body.each("contents"), "parts"
    )
    return Layout(instructions, [(settings, cap)], (settings, "temperature"))


def _ollama(body: Document) -> Layout:
    instructions = _instructions(body, _parts(body, "system"), body.each("messages") or body.each("prompt"))
    return Layout(instructions, [("options", "num_predict")], ("options", "temperature"))


_APIS: dict[str, Callable[[Document], Layout]] = {
    r"/chat/completions": _chat,
    r"/responses": _responses,
    r"(?:^|/v1)/messages": _anthropic,
    r"/publishers/anthropic/models/(?!count-tokens:)[^/:]+:(?:rawPredict|streamRawPredict)": _anthropic,
    r"(?::|%3[Aa])(?:generateContent|streamGenerateContent)": _gemini,
    r"/api/(?:chat|generate)": _ollama,
}
_PATHS = [(re.compile(f"(?:{path})/?$"), layout) for path, layout in _APIS.items()]


def model_api(path: str) -> Callable[[Document], Layout] | None:
    return next((layout for pattern, layout in _PATHS if pattern.search(path)), None)
