"""From the plan to files that hold nothing of the users.

Whatever needs the plan is done before the journal changes, and the rest needs none. So after a kill at any point,
running it again finishes the work.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from difflib import get_close_matches

from ...address import Address, Server, local_file
from ...errors import InputError
from ...model import SECOND, Feedback, Scope, iso
from ...store import Recording, Replies
from ...store.sweep import Selection
from ...text import counted
from ..derive import Progress, catch_up
from ..fleet.admission import settle
from ..redaction.queries import Queries
from ..retention.erasure import carry_out, erasing, rehearsed, scrub
from .outcome import Outcome, Person, Removed, Rewritten, Unattributed
from .plan import Plan, Removal

Stage = Callable[[str, int], AbstractContextManager[Progress | None]]
"""Shows the progress of a step, given its name and its length."""

_LISTED = 100
_PATIENCE_SECONDS = 5.0
_BEHIND = 5 * SECOND
_ELSEWHERE = (
    "the agent's own memory store, from which a later search would bring their memories back",
    "exports, saved reports, patch files and backups",
)
_ON_THE_SERVER = (
    "PostgreSQL's write-ahead log until it is recycled, its archives and standbys, and its freed disk blocks"
)
_MISFILED = (
    "words of theirs that were filed under another user, if retention has removed the chat that they said them in"
)


def forget(
    recording: Recording,
    users: Sequence[str],
    *,
    unattributed: bool = False,
    dry_run: bool = False,
    agree: Callable[[Outcome], None] = lambda _: None,
    stage: Stage = lambda name, length: nullcontext(),
) -> Outcome:
    """`agree` sees what would be removed, and may raise to stop it."""
    if not users or not all(user.strip() for user in users):
        raise InputError("The user's id is empty. Give the id under which the agent files their memories.")
    journal, queries = recording.journal, Queries(recording.graph)
    # Redaction may have begun midway, so a user may be there both in the clear and under a pseudonym.
    spellings = {user: list(dict.fromkeys((queries.id(user), user))) for user in users}
    users = list(dict.fromkeys(id for ids in spellings.values() for id in ids))
    settle(journal)
    with erasing(recording):
        with stage("Searching", journal.count()) as progress:
            plan = Plan(recording, users, unattributed=unattributed, progress=progress)
        revised = _revised_feedback(recording, plan)
        outcome = _outcome(recording, spellings, plan, revised, dry_run)
        if dry_run:
            return outcome
        if plan.gone or plan.changed or revised:
            agree(outcome)
        if plan.gone or plan.changed or revised or _was_pruned(recording, users):
            Replies(journal.path).clear()
        if plan.gone or plan.changed:
            erasure = plan.erasure()
            with (
                stage("Rewriting", journal.count() - len(plan.gone)) as progress,
                rehearsed(recording, erasure, progress) as graph,
            ):
                journal.feedback.revise(_revised_feedback(recording, plan))
                carry_out(recording, erasure, graph)
        else:
            journal.feedback.revise(revised)
        for user in users:
            journal.access.forget(user)
    outcome.problems += scrub(recording) + _latecomers(recording, users) + _unshipped(recording)
    outcome.complete = not outcome.problems
    return outcome


def _revised_feedback(recording: Recording, plan: Plan) -> dict[int, Feedback | None]:
    return {n: new for n, old in recording.journal.feedback.all() if (new := plan.revised(old)) != old}


def _latecomers(recording: Recording, users: Sequence[str]) -> list[str]:
    settle(recording.journal)
    catch_up(recording, patience=_PATIENCE_SECONDS)
    late = sum(1 for user in users for _ in recording.graph.sweep.heads(Selection(Scope(user))))
    return [f"{counted(late, 'operation')} of the user arrived meanwhile."] if late else []


def _unshipped(recording: Recording) -> list[str]:
    """A retired sidecar is not expected back."""
    if not (fleet := recording.journal.fleet):
        return []
    return [
        f"The sidecar on {each.name} has shipped nothing since {iso(each.until)}, and may hold calls of the user."
        for each in fleet.sidecars()
        if each.state == "silent" or (each.state == "running" and each.until < fleet.now() - _BEHIND)
    ]


def _outcome(
    recording: Recording,
    spellings: dict[str, list[str]],
    plan: Plan,
    revised: dict[int, Feedback | None],
    dry_run: bool,
) -> Outcome:
    left = {id: each for id, each in plan.unattributed.items() if id not in plan.gone}
    dropped = sum(new is None for new in revised.values())
    was_pruned = _was_pruned(recording, (id for ids in spellings.values() for id in ids))
    return Outcome(
        users=[_person(recording, user, ids, plan) for user, ids in spellings.items()],
        dry_run=dry_run,
        complete=False,
        removed=Removed(
            exchanges=len(plan.gone),
            by_kind=_by_kind(plan.gone.values()),
            by_ground=dict(Counter(each.ground for each in plan.gone.values()).most_common()),
            memories=len({version.memory for version in plan.calls.memories}),
            feedback=dropped,
        ),
        rewritten=Rewritten(len(plan.changed), len(revised) - dropped),
        unattributed=Unattributed(
            len(left), _by_kind(left.values()), list(left)[:_LISTED], len(plan.unknown) - len(plan.unattributed)
        ),
        problems=[],
        beyond_reach=[*_ELSEWHERE, *[_MISFILED] * was_pruned, *_around(recording.journal.path)],
    )


def _by_kind(removals: Iterable[Removal]) -> dict[str, int]:
    return dict(Counter(each.kind for each in removals).most_common())


def _person(recording: Recording, user: str, ids: list[str], plan: Plan) -> Person:
    if not plan.calls.everyone.isdisjoint(ids) or any(each.user in ids for each in plan.gone.values()):
        aliases = {alias for id in ids for alias in plan.calls.aliases_of(id)}
        return Person(user, "found", sorted(aliases - plan.calls.users))
    if any(each.reason == "forgotten" for id in ids for each in recording.journal.omissions.of(id)):
        return Person(user, "already_forgotten", [])
    if _was_pruned(recording, ids):
        return Person(user, "pruned", [])
    known = {other.casefold(): other for other in sorted(plan.calls.everyone)}
    return Person(user, "unknown", [known[near] for near in get_close_matches(user.casefold(), known, cutoff=0.7)])


def _was_pruned(recording: Recording, ids: Iterable[str]) -> bool:
    return any(each.reason != "forgotten" for id in ids for each in recording.journal.omissions.of(id))


def _around(db: Address) -> list[str]:
    folder = local_file(db, "stress")
    stress = [f"{folder}, where the systems under a stress test keep their own stores"] * folder.exists()
    return [_ON_THE_SERVER] * isinstance(db, Server) + stress
