"""Posting spans to an OTLP receiver, with the retries that the protocol asks for."""

from __future__ import annotations

import gzip
import itertools
import random
import re
import time
from collections.abc import Callable, Sequence

import httpx
import msgspec
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from .. import __version__
from ..attribution.transport import retry_after
from ..errors import InputError, MemtapError
from ..text import shorten
from . import otlp
from .environment import Endpoint, resource_attributes

_PROTOBUF = "application/x-protobuf"
_PASSING = {429, 502, 503, 504}
"""The statuses that OTLP lets a client retry."""
_ATTEMPTS = 5
_FIRST_WAIT_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 30.0
_LONGEST_WAIT_SECONDS = 300.0
"""Whatever Retry-After says."""
_ADVICE = {
    **dict.fromkeys((401, 403), "Check the key in OTEL_EXPORTER_OTLP_HEADERS."),
    **dict.fromkeys((301, 302, 303, 307, 308), "Give the final URL: memtap takes no key through a redirect."),
    **dict.fromkeys((404, 405, 415), "Check that this is the URL for OTLP traces over HTTP."),
}


class SendError(MemtapError):
    """The receiver could not be reached, or did not take the spans."""


class Sender:
    def __init__(
        self,
        endpoint: Endpoint,
        warn: Callable[[str], None],
        *,
        persistent: bool = False,
        pause: Callable[[float], None] = time.sleep,
    ) -> None:
        """A `persistent` one waits out any outage. `pause` does the waiting, and may raise to end it."""
        self.endpoint, self.resource = endpoint, resource_attributes()
        self.accepted = self.rejected = 0
        self._warn, self._persistent, self._pause = warn, persistent, pause
        headers = {"user-agent": f"memtap/{__version__}", **endpoint.headers, "content-type": _PROTOBUF}
        headers |= {"content-encoding": "gzip"} if endpoint.gzip else {}
        try:
            self._client = httpx.Client(headers=headers, timeout=endpoint.timeout, verify=endpoint.tls or True)
        except (ImportError, OSError, ValueError, httpx.InvalidURL):
            raise InputError("HTTPS_PROXY, ALL_PROXY or SSL_CERT_FILE is set to what memtap cannot use.") from None

    def close(self) -> None:
        self._client.close()

    def send(self, spans: Sequence[Span]) -> None:
        """Returns once each span is accepted, or rejected for good."""
        response = self._post(otlp.request(spans, self.resource))
        if response.status_code == 413 and len(spans) > 1:
            self.send(spans[: len(spans) // 2])
            self.send(spans[len(spans) // 2 :])
        elif response.status_code == 413:
            self._count(1, 1, f"the span {spans[0].span_id.hex()} is too large, at {spans[0].ByteSize():,} bytes")
        elif not response.is_success:
            raise SendError(
                f"{self.endpoint} {self._refusal(response)}. {_ADVICE.get(response.status_code, '')}".strip()
            )
        elif "html" in response.headers.get("content-type", ""):
            raise SendError(f"{self.endpoint} answered with a web page. {_ADVICE[404]}")
        else:
            self._count(len(spans), *_partial_success(response))

    def _count(self, sent: int, rejected: int, reason: str) -> None:
        rejected = min(max(rejected, 0), sent)
        self.accepted += sent - rejected
        self.rejected += rejected
        if rejected:
            self._warn(f"{self.endpoint} rejected {rejected:,} of {sent:,} spans: {self._safe(reason) or 'no reason'}")
        elif reason:
            self._warn(f"{self.endpoint} warns: {self._safe(reason)}")

    def _post(self, body: bytes) -> httpx.Response:
        body, backoff = gzip.compress(body, 3) if self.endpoint.gzip else body, _FIRST_WAIT_SECONDS
        attempts = itertools.count(1)
        while True:
            attempt, asked = next(attempts), 0.0
            try:
                response = self._client.post(self.endpoint.url, content=body)
            except (httpx.InvalidURL, httpx.LocalProtocolError, UnicodeError):
                raise InputError(f"No request can be made to {self.endpoint}. Check the URL and the headers.") from None
            except httpx.HTTPError as error:
                problem = self._breakage(error)
            else:
                if not (response.status_code in _PASSING or (self._persistent and response.is_server_error)):
                    if attempt > 1 and self._persistent and response.is_success:
                        self._warn(f"{self.endpoint} takes spans again.")
                    return response
                problem, asked = self._refusal(response), retry_after(response.headers) or 0.0
            if attempt == _ATTEMPTS and not self._persistent:
                raise SendError(f"{self.endpoint} {problem}, in {attempt} attempts. Check the URL and the receiver.")
            if attempt == 1:
                self._warn(f"{self.endpoint} {problem}. Trying again.")
            self._pause(min(max(asked, backoff * random.uniform(0.8, 1.2)), _LONGEST_WAIT_SECONDS))
            backoff = min(backoff * 2, _LONGEST_BACKOFF_SECONDS)

    def _breakage(self, error: httpx.HTTPError) -> str:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise SendError(
                f"The certificate of {self.endpoint} is not trusted. Check the host's name, or name its authority's "
                "PEM file in OTEL_EXPORTER_OTLP_CERTIFICATE."
            ) from None
        if isinstance(error, httpx.TimeoutException) and self.endpoint.timeout:
            return f"did not answer within {self.endpoint.timeout:g} s"
        return f"could not be reached ({self._safe(str(error)) or type(error).__name__})"

    def _refusal(self, response: httpx.Response) -> str:
        # A protobuf Status is its message amid a few bytes that do not print.
        text = "" if "html" in response.headers.get("content-type", "") else response.content.decode(errors="ignore")
        said = self._safe(re.sub(r"(?s)\A(\x08.)?\x12.|[\x00-\x1f]", " ", text))
        return f"answered HTTP {response.status_code}" + (f" ({said})" if said else "")

    def _safe(self, text: str) -> str:
        """A receiver may quote the key that it refuses."""
        return shorten(self.endpoint.without_keys(text), 300)


class _JsonPartialSuccess(msgspec.Struct, rename="camel"):
    rejected_spans: int = 0
    error_message: str = ""


class _JsonResponse(msgspec.Struct, rename="camel"):
    partial_success: _JsonPartialSuccess = msgspec.field(default_factory=_JsonPartialSuccess)


def _partial_success(response: httpx.Response) -> tuple[int, str]:
    """How many spans were rejected, and why. Some receivers answer protobuf with JSON, or with a word."""
    try:
        if "json" in response.headers.get("content-type", ""):
            partial = msgspec.json.decode(response.content, type=_JsonResponse, strict=False).partial_success
        else:
            partial = ExportTraceServiceResponse.FromString(response.content).partial_success
    except (DecodeError, msgspec.DecodeError, UnicodeError):
        return 0, ""
    return partial.rejected_spans, partial.error_message
