"""The relay's wait for the whole body of a request that a patch may change."""

from __future__ import annotations

from .connections import Connection, Handler
from .messages import Request
from .passage import Lane, Passage
from .patching import Held, resized


class Holding(Handler):
    """It gives way to a `Passage`. If its client leaves first, nothing was sent and nothing is recorded."""

    busy = True

    def __init__(self, held: Held, lane: Lane, target: bytes, client: Connection, request: Request) -> None:
        self._held, self._lane, self._target, self._client, self._request = held, lane, target, client, request

    def hear(self) -> None:
        request = self._request
        fits = self._held.add(request.take_pieces())
        if fits and not request.complete:
            return
        # A trailer may be a checksum of the body.
        request.pieces, mark = self._held.release(whole=fits and not request.trailers)
        if mark:
            request.headers = resized(request.headers, request.pieces[0])
        self._client.handler = passage = Passage(self._lane, self._target, self._client, request, mark)
        passage.hear()

    def client_lost(self) -> None:
        self._held.release()
