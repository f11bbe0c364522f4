"""Who may use the intercepting port, and where to.

With a password, every request to the port must carry it. Off loopback there must be one, and no client is taken to
this machine itself, where ports such as the UI's trust whoever calls from it. That holds for clients that seem local
too, since a port forward makes any client seem so.
"""

from __future__ import annotations

import hashlib
import hmac
import socket
from base64 import b64decode
from collections.abc import Collection, Iterable
from contextlib import suppress
from ipaddress import ip_address

from .hosts import Host

FENCED_OFF = "it is memtap's own machine, or a link-local address"


class Passwords:
    def __init__(self, passwords: Iterable[str]) -> None:
        self._digests = [_digest(password.encode(errors="surrogateescape")) for password in passwords]

    def admit(self, authorization: str) -> bool:
        """`Basic`, with any user name. Digests are compared, so that the time tells nothing of the length either."""
        scheme, _, encoded = authorization.strip().partition(" ")
        try:
            given = _digest(b64decode(encoded.strip(), validate=True).partition(b":")[2])
        except ValueError:
            return False
        return scheme.lower() == "basic" and any(hmac.compare_digest(given, digest) for digest in self._digests)


def _digest(password: bytes) -> bytes:
    return hashlib.sha256(password).digest()


class Fence:
    def __init__(self, named: Iterable[Host], own_ports: Collection[int]) -> None:
        """A host of this machine stays within reach if it was `named` with its port, unless that is memtap's."""
        self._gates = [host for host in named if host.port and host.port not in own_ports and "*" not in host.name]

    def bars(self, name: str, port: int, address: str) -> bool:
        """`address` is what the name stands for."""
        return is_near(address) and not any(host.covers(name, port) for host in self._gates)


def is_near(address: str) -> bool:
    """One of this machine's addresses, or a link-local one, where a cloud hands out the machine's credentials."""
    parsed = ip_address(address)
    parsed = getattr(parsed, "ipv4_mapped", None) or parsed
    if parsed.is_loopback or parsed.is_unspecified or parsed.is_link_local:
        return True
    family = socket.AF_INET if parsed.version == 4 else socket.AF_INET6
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect((str(parsed), 9))  # It sends nothing. The system picks a source, for its own address that one.
        return ip_address(probe.getsockname()[0]) == parsed
    return False
