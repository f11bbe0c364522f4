"""The formats that an excerpt can be written in."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import BinaryIO, Literal

from .excerpt import Excerpt

Format = Literal["otlp", "jsonl", "graphml", "smartcomment"]

FORMATS: dict[Format, tuple[str, str]] = {
    "otlp": ("pb", "application/x-protobuf"),
    "jsonl": ("jsonl", "application/jsonl"),
    "graphml": ("graphml", "application/graphml+xml"),
    "smartcomment": ("json", "application/json"),
}
"""The ending and the media type of each."""


def writer_of(format: str) -> Callable[[Excerpt, BinaryIO], None]:
    """Each has a module of its name, which is imported only when asked for."""
    return import_module(f".{format}", __package__).write
