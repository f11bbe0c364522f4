"""One page of a long list."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from msgspec import Struct

T = TypeVar("T")


class Paging(Struct):
    """Where a page stands in its list."""

    page: int
    """From 1. Asking for a page beyond the last gives the last."""
    pages: int
    total: int
    """Items on all pages."""


def paged(items: Sequence[T], page: int, size: int) -> tuple[Sequence[T], Paging]:
    pages = max(1, -(-len(items) // size))
    page = min(max(page, 1), pages)
    return items[(page - 1) * size : page * size], Paging(page, pages, len(items))
