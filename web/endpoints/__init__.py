"""The JSON API, one module for each part of the UI. A field may be added, but never renamed or removed."""

from ..endpoint import ENDPOINTS as ALL
from . import answers, audit, beliefs, feedback, graph, operations, status

__all__ = ["ALL", "answers", "audit", "beliefs", "feedback", "graph", "operations", "status"]
