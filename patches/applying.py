"""From a request to the patched request. No I/O."""

from __future__ import annotations

from ..model import Alteration, Value
from .changes import Patch, PromptChange, SearchChange, labelled
from .document import Document
from .model_apis import model_api
from .prompts import change_call
from .searches import change_searches, search_api


class Patched(Value, frozen=True):
    body: bytes
    notes: tuple[str, ...]
    """One line for each alteration, for people."""
    alterations: tuple[Alteration, ...] = ()


def may_change(patch: Patch, target: str) -> bool:
    """Whether the body of a POST to this path and query is worth waiting for."""
    path = target.partition("?")[0]
    if model_api(path):
        return bool(patch.prompts)
    api = search_api(path)
    return api is not None and any(change.backend == api.backend for change in patch.searches)


def apply(patch: Patch, target: str, body: bytes) -> Patched | None:
    """None if nothing changes, as with a body that is not what its path calls for. `target` is the path and query."""
    if not may_change(patch, target):
        return None
    path, changes = target.partition("?")[0], labelled(patch).items()
    try:
        document = Document(body)
        if layout := model_api(path):
            prompts = {label: change for label, change in changes if isinstance(change, PromptChange)}
            made = tuple(change_call(document, layout(document), prompts))
        else:
            searches = {label: change for label, change in changes if isinstance(change, SearchChange)}
            made = tuple(change_searches(document, api, searches)) if (api := search_api(path)) else ()
    except (ValueError, RecursionError):
        return None
    return Patched(bytes(document), tuple(f"{one.change}: {one.note}" for one in made), made) if made else None
