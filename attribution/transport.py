"""The calls that memtap itself makes to a model: one named host, a key from the environment, and failures in words."""

from __future__ import annotations

import os
import re
import ssl
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from email.utils import parsedate_to_datetime
from typing import NamedTuple
from urllib.parse import SplitResult, urlsplit

import httpx

from ..errors import InputError

LONGEST_WAIT = 60.0
"""Seconds. An endpoint that asks for more has run out of quota, and nobody should sit through that."""
_LARGEST_RESPONSE = 64 << 20
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")
_KEY_FRAGMENT = 4
_KEY_LIKE = 24
_SECRET_LENGTH = 12
"""Shorter keys are placeholders such as `ollama`, which a reply may well hold as a word."""


class Trouble(Exception):
    """A call gave no response to use. The caller says whose call it was."""

    def __init__(self, what: str, remedy: str, *, status: int | None = None, body: bytes = b"") -> None:
        super().__init__(what)
        self.what, self.remedy, self.status, self.body = what, remedy, status, body


class TimedOut(Trouble):
    """The call may still have been served, and paid for."""


class _Passing(NamedTuple):
    """A trouble that may be over at the next attempt."""

    trouble: Trouble
    wait: float | None = None


def parse_url(url: str, whose: str) -> SplitResult:
    try:
        httpx.URL(url)
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    except (ValueError, httpx.InvalidURL):
        pass
    raise InputError(f"{whose} must be an http or https URL, such as https://api.openai.com/v1.")


class Transport:
    """It follows no redirect. `waits` are the pauses before each further attempt. Threads may share it."""

    def __init__(
        self,
        base: SplitResult,
        key_variable: str,
        timeout: float,
        waits: Sequence[float] = (),
        notify: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.host = base.netloc.rpartition("@")[2]
        self._base, self._key_variable, self._timeout = base, key_variable, timeout
        self._waits, self._notify = waits, notify
        self._client: httpx.Client | None = None
        self._lock = threading.Lock()

    @property
    def key(self) -> str:
        return key_in(self._key_variable)

    def post(self, url: str, body: bytes, headers: Mapping[str, str], key_header: str = "authorization") -> bytes:
        """The body of a successful response."""
        headers = {"content-type": "application/json", **headers}
        if key := self.key:
            headers[key_header] = f"Bearer {key}" if key_header == "authorization" else key
        waits = list(self._waits)
        while isinstance(outcome := self._attempt(url, body, headers), _Passing):
            trouble, asked = outcome
            if not waits:
                trouble.what += f" ({len(self._waits) + 1} attempts)" if self._waits else ""
                raise trouble
            if asked is not None and asked > LONGEST_WAIT:
                trouble.what += f", and asks for a pause of {asked:,.0f} seconds"
                raise trouble
            wait = waits.pop(0)
            wait = wait if asked is None else asked
            self._notify(f"{self.host} {trouble.what}. Trying again in {wait:.2g} s.")
            pause(wait)
        return outcome.replace(key.encode(), b"[redacted]") if len(key) >= _SECRET_LENGTH else outcome

    def without_key(self, said: str) -> str:
        """Providers echo a key whole, masked in the middle or encoded, so any word that may be a part of it goes."""
        if not (key := self.key):
            return said
        size = min(_KEY_FRAGMENT, len(key))
        fragments = {key[at : at + size] for at in range(len(key) - size + 1)}
        return " ".join(
            "[redacted]" if len(word) >= _KEY_LIKE or any(map(word.__contains__, fragments)) else word
            for word in said.split()
        )

    def close(self) -> None:
        with self._lock:
            if self._client is not None:
                self._client.close()
            self._client = None

    def _connected(self) -> httpx.Client:
        with self._lock:
            if self._client is None:
                # A proxy that the environment names could not reach this machine's own ports.
                is_local = _LOOPBACK.fullmatch(self._base.hostname or "")
                # Loading the certificates takes longer than a local call. An empty context trusts nobody.
                verify = self._base.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                try:
                    direct = httpx.HTTPTransport(verify=verify) if is_local else None
                    self._client = httpx.Client(timeout=self._timeout, transport=direct)
                except (ImportError, OSError, ValueError, httpx.InvalidURL) as error:
                    remedy = "Check the proxy and certificate variables, such as HTTPS_PROXY and SSL_CERT_FILE"
                    raise Trouble(f"could not be reached ({type(error).__name__})", remedy) from None
            return self._client

    def _attempt(self, url: str, body: bytes, headers: Mapping[str, str]) -> bytes | _Passing:
        try:
            response, content = self._exchange(url, body, headers)
        except httpx.TimeoutException:
            return _Passing(TimedOut(f"did not answer within {self._timeout:g} seconds", "Try again"))
        except httpx.HTTPError as error:
            trouble = Trouble(f"could not be reached ({type(error).__name__})", "Check the endpoint")
            if isinstance(error, httpx.ReadError | httpx.WriteError | httpx.RemoteProtocolError):
                return _Passing(trouble)
            raise trouble from None
        if response.is_success:
            return content
        status = response.status_code
        trouble = Trouble(f"answered with status {status}", self._remedy(status), status=status, body=content)
        if status in (408, 429) or (status >= 500 and status != 501):
            return _Passing(trouble, retry_after(response.headers))
        raise trouble

    def _exchange(self, url: str, body: bytes, headers: Mapping[str, str]) -> tuple[httpx.Response, bytes]:
        """The client's own timeout is for each read, which a stream that trickles for ever would never meet."""
        client, content = self._connected(), bytearray()
        deadline = time.monotonic() + self._timeout
        with client.stream("POST", url, content=body, headers=headers) as response:
            for chunk in response.iter_bytes():
                content += chunk
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("")
                if len(content) > _LARGEST_RESPONSE:
                    raise Trouble(f"sent more than {_LARGEST_RESPONSE >> 20} MB", "Check the endpoint")
        return response, bytes(content)

    def _remedy(self, status: int) -> str:
        if status in (401, 403):
            return f"Set {self._key_variable} to a key that it accepts"
        if status == 429:
            return "Its rate limit or quota is used up: wait and try again"
        if status < 400:
            return "No redirect is followed: name the address that it leads to"
        return "Check the endpoint and the model's name" if status < 500 else "Try again later"


def pause(seconds: float) -> None:
    time.sleep(seconds)


def key_in(variable: str) -> str:
    """A client quotes a header that it cannot send, and that would put the key in an error's message."""
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds a character that no key has. Set it again.")
    return key


def retry_after(headers: httpx.Headers) -> float | None:
    """In seconds. The header gives a number of them, or a date."""
    given = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", given):
        return float(given)
    try:
        return max(0.0, parsedate_to_datetime(given).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None
