"""The JSON API, one module for each part of the UI. A field may be added, but never renamed or removed."""

from ..endpoint import ENDPOINTS as ALL
from . import access, answers, audit, beliefs, export, feedback, graph, health, operations, status

__all__ = [
    "ALL",
    "access",
    "answers",
    "audit",
    "beliefs",
    "export",
    "feedback",
    "graph",
    "health",
    "operations",
    "status",
]
