"""The proxy that the user had before memtap took its place. Intercepted traffic still leaves through it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network

from ..errors import InputError
from .hosts import Host
from .routes import DEFAULT_PORTS, Route, parse_route


class Onward:
    def __init__(self, environ: Mapping[str, str], own: Host) -> None:
        """A variable that names `own` is left over from an earlier start, and following it would be a loop."""
        self._exceptions = re.findall(r"[^,\s]+", _lookup(environ, "no_proxy").lower())
        self.proxies: dict[str, Route] = {}
        """By the scheme of the traffic that each carries."""
        for scheme in () if "*" in self._exceptions else DEFAULT_PORTS:
            variable = f"{scheme}_proxy" if _lookup(environ, f"{scheme}_proxy") else "all_proxy"
            if url := _lookup(environ, variable):
                proxy = _parse(variable, url)
                if not own.covers(*proxy.address):
                    self.proxies[scheme] = proxy

    def proxy_for(self, scheme: str, name: str, port: int) -> Route | None:
        direct = any(_excepts(entry, name.lower(), port) for entry in self._exceptions)
        return None if direct else self.proxies.get(scheme)


def _lookup(environ: Mapping[str, str], variable: str) -> str:
    """Lower case wins, as it does in curl and Python."""
    return environ.get(variable, environ.get(variable.upper(), "")).strip()


def _parse(variable: str, url: str) -> Route:
    with suppress(InputError):
        proxy = parse_route(f"proxy={url if '://' in url else 'http://' + url}")
        if proxy.scheme == "http":
            return proxy
    raise InputError(
        f"{variable.upper()} names a proxy that intercepted traffic cannot be passed on to. Only "
        "http://[USER:PASSWORD@]HOST:PORT is supported, not https:// or SOCKS. Change it, or do without interception."
    )


def _excepts(entry: str, name: str, port: int) -> bool:
    """An entry of NO_PROXY is an address, a network, or a domain with all below it, and may have a port."""
    with suppress(ValueError):
        return ip_address(name) in ip_network(entry.strip("[]"), strict=False)
    domain = entry.removesuffix(f":{port}").lstrip("*.").strip("[]")
    return name == domain or name.endswith(f".{domain}")
