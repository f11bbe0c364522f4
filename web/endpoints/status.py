"""How much is recorded. Live pages watch this."""

from __future__ import annotations

import msgspec

from ...store import Status
from ..endpoint import endpoint
from ..site import Site


class State(Status, frozen=True):
    """As `memtap status --json`. `revision` changes whenever any other answer of the API may have."""

    revision: str


@endpoint("/status")
def status(site: Site) -> State:
    """How much is recorded, and how much of it is not in the graph yet."""
    return State(**msgspec.structs.asdict(site.recording.status()), revision=site.revision())
