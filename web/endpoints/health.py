"""What `check` and `doctor` find, and how extraction has drifted."""

from __future__ import annotations

from functools import partial
from typing import Annotated, TypedDict

from ...attribution import checks
from ...attribution.checks.stretch import Checked, check_stretch
from ...attribution.drift import Drift, series
from ...attribution.lookup import find_moment
from ...attribution.sightlines import Diagnosis, diagnose
from ...recorder.extensions import broken_plugins
from ..aside import aside
from ..endpoint import doc, endpoint
from ..site import Site
from .parameters import SUGGESTED_USERS, Moment, span

_CHECKED = 1000

Affected = Annotated[str | None, doc("Only what concerns this user.")]
Before = Annotated[str | None, doc("Check only operations that began earlier: the `since` of the previous findings.")]
Limit = Annotated[
    int, doc("How many of the newest operations to check. 0 is all, at a second or two a thousand.", ge=0)
]
Sample = Annotated[int, doc("How many extractions to read at most, and how many searches. 0 is all.", ge=0)]


class Health(TypedDict):
    """`users` has the first 200, for a form to suggest. `pending` exchanges are recorded and not yet derived."""

    operations: int
    pending: int
    memory_traffic: bool
    users: list[str]


@endpoint("/health", page="health.html")
def health(
    site: Site,
    *,
    user: Affected = None,
    since: Moment = None,
    until: Moment = None,
    before: Before = None,
    limit: Limit = _CHECKED,
    sample: Sample = series.SAMPLE,
) -> Health:
    """Whether there is memory traffic to judge.

    The page passes its parameters on to /findings and /drift, and shows them with /blind-spots.
    """
    graph, (start, end) = site.graph, span(site.graph, since, until)
    return {
        "operations": graph.operations.count(),
        "pending": site.recording.pending(),
        "memory_traffic": checks.has_memory_traffic(graph, since=start, before=end, user=user),
        "users": graph.operations.users(SUGGESTED_USERS),
    }


@endpoint("/findings", page="findings.html")
def findings(
    site: Site,
    *,
    user: Affected = None,
    since: Moment = None,
    until: Moment = None,
    before: Before = None,
    limit: Limit = _CHECKED,
) -> Checked:
    """The findings of `memtap check` among the newest operations of a span."""
    start, end = span(site.graph, since, until)
    end = min(end, find_moment(site.graph, before)) if before else end
    return aside(site.recording, partial(check_stretch, since=start, before=end, user=user, limit=limit))


@endpoint("/blind-spots", page="blind_spots.html")
def blind_spots(site: Site) -> Diagnosis:
    """What is seen of each backend and what is not, as `memtap doctor --json` gives it."""
    return aside(site.recording, partial(diagnose, broken_plugins=broken_plugins()))


@endpoint("/drift", page="drift.html")
def drift(
    site: Site, *, user: Affected = None, since: Moment = None, until: Moment = None, sample: Sample = series.SAMPLE
) -> Drift:
    """Each extractor's output and each collection's scores by period, with changes of model or instructions."""
    start, end = span(site.graph, since, until)
    return aside(site.recording, partial(series.drift, since=start, before=end, user=user, sample=sample))
