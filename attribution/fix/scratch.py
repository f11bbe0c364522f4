"""Runs answers again under a patch, from the patched call downstream, and grades them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from ...model import Operation
from ...patches import Patch
from ...store import Recording
from ..judges import Fact, Passage
from ..replay.bodies import Splice
from ..replay.endpoint import Reply, Request
from .calls import Calls, Endpoints, patched
from .limits import OutOfReach
from .remembering import Remembering, Variant, memory_calls
from .rerun import Rerun
from .shelf import Revision
from .vectors import Vectors

_SAMPLES = 3
"""Of a call whose temperature is not 0. The majority decides."""


class Result(NamedTuple):
    passed: bool
    reply: str
    tokens: float | None
    """Of the prompt."""
    model: str | None
    unanimous: bool = True
    """Every sample passed, or none did."""


Results = dict[Rerun, Result | str]
"""A text says why that answer could not be run again."""


class Scratch:
    def __init__(self, recording: Recording, vectors: Vectors, endpoints: Endpoints, samples: int | None) -> None:
        self._recording, self._vectors, self._endpoints, self._samples = recording, vectors, endpoints, samples
        self.calls = Calls()
        self._remembering: dict[str, Remembering] = {}
        self._writers: dict[str | None, list[Operation]] = {}
        self._results: dict[str, Results] = {}

    def samples(self, rerun: Rerun) -> int:
        return self._samples or (1 if rerun.case.call.temperature == 0 else _SAMPLES)

    def remembering(self, variant: Variant) -> Remembering:
        key = repr((variant.patch.prompts, variant.resend.prompts))
        if key not in self._remembering:
            self._remembering[key] = Remembering(self._recording, self._vectors, variant, self._endpoints, self.calls)
        return self._remembering[key]

    def writers(self, rerun: Rerun) -> list[Operation]:
        """The memory calls that came before this answer."""
        user = rerun.case.user
        if user not in self._writers:
            self._writers[user] = memory_calls(self._recording, user)
        return [writer for writer in self._writers[user] if writer.ended_at <= rerun.case.read_at]

    def request(self, rerun: Rerun, variant: Variant) -> Request:
        return patched(rerun.with_splices(list(self._splices(rerun, variant))), variant.patch)

    def run(self, reruns: Sequence[Rerun], variant: Variant) -> Results:
        results = self._results.setdefault(repr(variant), {})
        requests: dict[Rerun, Request] = {}
        for rerun in reruns:
            try:
                if rerun not in results:
                    requests[rerun] = self.request(rerun, variant)
            except OutOfReach as reason:
                results[rerun] = str(reason)
        replies: dict[Rerun, list[Reply | None]] = {rerun: [] for rerun in requests}
        for sample in range(max(map(self.samples, requests), default=0)):
            due = [rerun for rerun in requests if sample < self.samples(rerun)]
            answered = self.calls.ask(self._endpoints.answers, [requests[rerun] for rerun in due], sample)
            for rerun, reply in zip(due, answered, strict=True):
                replies[rerun].append(reply)
        results.update(
            (rerun, _ungradable(rerun, requests[rerun], its) or _graded(rerun, its)) for rerun, its in replies.items()
        )
        return {rerun: results[rerun] for rerun in reruns}

    def _splices(self, rerun: Rerun, variant: Variant) -> Iterator[Splice]:
        changes = (Patch((change,)) for change in variant.resend.prompts)
        if rerun.has_lost_memory_calls and not all(patched(rerun.request, each).is_changed for each in changes):
            # With nothing to send again, such a change would seem to fix nothing and to break nothing.
            raise OutOfReach("the calls that made its memories were removed from the recording")
        remembering = self.remembering(variant) if variant.resend.prompts else None
        for shelf in rerun.shelves:
            revision: Revision = remembering.revision(shelf, self.writers(rerun)) if remembering else {}
            if splice := rerun.splice(shelf, shelf.find(variant.patch.searches, revision)):
                yield splice
        if remembering:
            yield from remembering.summaries(rerun)


def _ungradable(rerun: Rerun, request: Request, replies: Sequence[Reply | None]) -> str | None:
    """A blank that a change may have caused is a wrong answer. One with no change would flatter any patch."""
    given = [reply for reply in replies if reply]
    if any(reply.asks_for_a_tool for reply in given):
        return "the model asked for a tool, which only the agent can run"
    if not request.is_changed and rerun.case.reply.strip() and any(reply.is_blank for reply in given):
        return "the endpoint sent a blank reply to the call as it was recorded"
    return None


def _graded(rerun: Rerun, replies: Sequence[Reply | None]) -> Result:
    """A reply passes only if the judge finds the expected answer in it, as for a verdict of `none`."""
    given = [reply for reply in replies if reply]
    rulings = rerun.case.rule(Fact(rerun.expected, rerun.case.question), [Passage(r.text, "answer") for r in given])
    right = [reply for reply, ruling in zip(given, rulings, strict=True) if ruling.outcome == "carries"]
    passed = 2 * len(right) > len(replies)
    typical = next((reply for reply in given if (reply in right) == passed), None)
    counts = [reply.call.prompt_tokens for reply in given if reply.call.prompt_tokens]
    text, model = (typical.text, typical.call.model) if typical else ("", None)
    return Result(passed, text, fmean(counts) if counts else None, model, len(right) in (0, len(replies)))
