"""Erasing a user."""

from __future__ import annotations

from typing import Annotated

from ...address import locate
from ...errors import ForbiddenError
from ...recorder.forgetting.apart import Request, forget_apart
from ...recorder.forgetting.outcome import Outcome, Unattributed
from ..endpoint import doc, endpoint
from ..site import Site


@endpoint("/forget", method="POST", role="admin")
def forget(
    site: Site,
    *,
    user: Annotated[str, doc("Whom to forget.", pattern=r"\S")],
    unattributed: Annotated[bool, doc("Also remove the calls of unknown owner within the user's time.")] = False,
    dry_run: Annotated[bool, doc("Report what would go, and change nothing.")] = False,
) -> Outcome:
    """Erase a user from the recording, for good.

    The answer takes about as long as a rebuild. Unless `complete` is true, ask again.
    """
    grant = site.grant
    if not grant.covers_user(user):
        raise ForbiddenError("This token may not forget that user.")
    if unattributed and grant.is_limited:
        raise ForbiddenError("Calls of unknown owner may be anybody's, so only a token without limits may remove them.")
    site.look_away()
    outcome = forget_apart(locate(site.options.db), Request([user], unattributed, dry_run))
    if grant.is_limited:
        outcome.users[0].similar = []
        outcome.unattributed = Unattributed(outcome.unattributed.exchanges, {}, [], 0)
    return outcome
