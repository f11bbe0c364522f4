"""What calls will cost, as far as that can be told before they are sent."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ...model import ModelCall
from .endpoint import Endpoint, Request

_BYTES_A_TOKEN = 4
"""The usual rule of thumb for English, used only where the recorded call has no counts."""
_UNKNOWN_REPLY_TOKENS = 200


class Cost(NamedTuple):
    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    kept: int = 0
    """Further calls whose replies are at hand."""
    at_most: bool = False
    """Some of the calls may turn out not to be needed."""

    def plus(self, other: Cost) -> Cost:
        return Cost(
            self.calls + other.calls,
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.kept + other.kept,
            self.at_most or other.at_most,
        )


def cost_of(request: Request) -> Cost:
    """The recorded counts, in proportion to the prompt's new length."""
    call, recorded = request.call(), Request.as_recorded(request.exchange).call()
    if recorded.prompt_tokens and _size(recorded):
        prompt = round(recorded.prompt_tokens * _size(call) / _size(recorded))
    else:
        prompt = -(-_size(call) // _BYTES_A_TOKEN)
    said = len(recorded.reply.text.encode()) if recorded.reply else 0
    reply = recorded.completion_tokens or -(-said // _BYTES_A_TOKEN) or _UNKNOWN_REPLY_TOKENS
    return Cost(1, prompt, min(reply, call.max_tokens or reply))


def estimate(endpoint: Endpoint, requests: Iterable[Request], samples: int = 1) -> Cost:
    """Of sending each request so many times. It raises if one of them may not be sent."""
    total = Cost()
    for request in {(request.exchange.id, request.body): request for request in requests}.values():
        each = cost_of(request)
        for sample in range(samples):
            total = total.plus(Cost(kept=1) if endpoint.has_kept(request, sample) else each)
    return total


def _size(call: ModelCall) -> int:
    return sum(len(message.text.encode()) for message in call.messages)
