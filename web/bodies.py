"""Reading a request's body, and sending a file that is too large to hold."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

import msgspec
from anyio import from_thread
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Send

from ..errors import InputError

MAX_BODY_BYTES = 1 << 20
_PIECE_BYTES = 1 << 16


async def read_body(request: Request) -> bytes:
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > MAX_BODY_BYTES:
            raise HTTPException(413, f"The body is over {MAX_BODY_BYTES:,} bytes. Send shorter texts.")
    return bytes(body)


async def read_json(request: Request) -> dict[str, Any]:
    """JSON, whatever the type says: `curl -d` calls it a form. It is the guard that stops another site's form."""
    try:
        return msgspec.json.decode((await read_body(request)).decode("utf-8-sig"), type=dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body must be one JSON object, in UTF-8. {error}.") from None


@dataclass(frozen=True)
class Download:
    """What an endpoint returns in place of JSON. It is sent as it is written, so it reaches no disk on the way."""

    name: str
    media_type: str
    write: Callable[[BinaryIO], None]

    def stream(self, request: Request, send: Send) -> None:
        """From a worker thread. After an error the body lacks its last chunk, so the client can tell that it is cut."""
        response = Response(None, 200, {"Content-Disposition": f'attachment; filename="{self.name}"'}, self.media_type)
        del response.headers["content-length"]
        out = _Pieces(request, send)
        out.send({"type": "http.response.start", "status": 200, "headers": response.raw_headers})
        try:
            self.write(cast("BinaryIO", out))
        except ClientDisconnect:
            return
        out.send({"type": "http.response.body", "body": bytes(out.unsent)})


class _Pieces:
    def __init__(self, request: Request, send: Send) -> None:
        self._request, self._send = request, send
        self.unsent = bytearray()

    def send(self, message: Message) -> None:
        from_thread.run(self._send, message)

    def write(self, data: bytes) -> int:
        self.unsent += data
        if len(self.unsent) >= _PIECE_BYTES:
            if from_thread.run(self._request.is_disconnected):
                raise ClientDisconnect
            self.send({"type": "http.response.body", "body": bytes(self.unsent), "more_body": True})
            self.unsent.clear()
        return len(data)
