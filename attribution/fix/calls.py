"""The model calls of one search for a patch: each is made once, and counted against a budget."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...patches import Patch, apply
from ...text import counted
from ..replay.endpoint import Endpoint, EndpointError, Reply, Request


class Endpoints(NamedTuple):
    answers: Endpoint
    memory: Endpoint
    """For the calls that extract, update and summarise."""
    embeddings: Endpoint


class OverBudget(Exception):
    """The calls that were asked for would go past the budget, and none of them was made."""


@dataclass
class Calls:
    """A reply that an earlier run paid for counts too, so that a run that resumes takes the same path."""

    limit: int | None = None
    progress: Callable[[int], None] = lambda _: None
    _replies: dict[tuple[str, bytes, int], Reply | None] = field(
        default_factory=dict[tuple[str, bytes, int], Reply | None]
    )

    @property
    def made(self) -> int:
        return len(self._replies)

    def troubles(self) -> Iterator[str]:
        """What may be the endpoint's fault, though it counts against a change."""
        replies = self._replies.values()
        if blank := sum(reply is not None and reply.is_blank for reply in replies):
            yield f"The endpoint sent a blank reply to {blank} of {counted(self.made, 'call')}."
        if refused := sum(reply is None for reply in replies):
            yield f"The endpoint refused {counted(refused, 'changed request')}, perhaps as too long."

    def ask(self, endpoint: Endpoint, requests: Sequence[Request], sample: int = 0) -> list[Reply | None]:
        """None where the model refuses a changed request, as when it has grown too long."""
        keys = [(request.exchange.id, request.body, sample) for request in requests]
        new = {key: request for key, request in zip(keys, requests, strict=True) if key not in self._replies}
        if self.limit is not None and new and self.made + len(new) > self.limit:
            raise OverBudget
        wanted = list(new.values())
        try:
            replies = endpoint.send_all(wanted, [sample] * len(wanted), progress=self.progress)
        except EndpointError as error:
            if not error.is_about_the_request:
                raise
            replies = [_unless_refused(endpoint, request, sample) for request in wanted]
        self._replies.update(zip(new, replies, strict=True))
        return [self._replies[key] for key in keys]


def patched(request: Request, patch: Patch) -> Request:
    """By the code that the proxy would use."""
    changed = apply(patch, request.exchange.target, request.body)
    return request._replace(body=changed.body) if changed else request


def _unless_refused(endpoint: Endpoint, request: Request, sample: int) -> Reply | None:
    try:
        return endpoint.send(request, sample)
    except EndpointError as error:
        if not error.is_about_the_request or not request.is_changed:
            raise
        return None
