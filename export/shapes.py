"""The JSON of what only exports hold. A field may be added here, but never renamed or removed."""

from __future__ import annotations

from ..attribution.shapes import Json
from ..model import Gap, iso
from .excerpt import State


def version_shape(state: State) -> Json:
    version = state.version
    return {
        "memory": version.memory,
        "version": state.name.ordinal,
        "text": version.text,
        "live": version.live,
        "since": iso(version.since) if version.since else None,
        "until": iso(state.until) if state.until else None,
        "written_by": version.written_by,
        "seen_by": version.seen_by,
        "confidence": version.confidence,
        "user": version.scope.user,
        "agent": version.scope.agent,
        "session": version.scope.session,
        "store": version.place.store,
        "collection": version.place.collection,
        "fields": version.fields,
    }


def gap_shape(gap: Gap) -> Json:
    times = {"started_at": iso(gap.started_at), "ended_at": iso(gap.ended_at)}
    return {**times, "reason": gap.reason, "dropped": gap.dropped}
