"""Where a recording is: in a file, or in a schema of a PostgreSQL database."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Literal, Self
from urllib.parse import unquote

from .errors import InputError

_URL = re.compile(
    r"(?P<scheme>postgres(?:ql)?)(?:\+\w+)?://(?:(?P<user>[^:/@]*)(?::(?P<password>[^/]*))?@)?"
    r"(?P<where>[^?@]*)(?:\?(?P<query>[^#]*))?",
    re.IGNORECASE,
)
_ANY_URL = re.compile(r"([a-z][a-z0-9+]+)://|(postgres(?:ql)?):/", re.IGNORECASE)
_HOSTS = re.compile(r"((\[[^\]]*\]|[^:,]*)(:[0-9]*)?(,|$))+")
_SCHEMA = re.compile(r"(?!pg_)[a-z_][a-z0-9_]{0,47}")
_EXAMPLE = "postgresql://USER@HOST:5432/DATABASE"

Part = Literal["graph", "graph.next", "replies", "rulings"]
"""A database beside the journal."""


@dataclass(frozen=True)
class Server:
    """It prints without its password, so it may stand in any message and any command line."""

    url: str
    """As libpq takes it."""
    name: str = "memtap"
    """Of the journal's schema. The others are named after it."""
    part: Part | None = None
    password: str | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        return (
            self.url if self.name == Server.name else f"{self.url}{'&' if '?' in self.url else '?'}schema={self.name}"
        )

    def absolute(self) -> Self:
        return self

    @property
    def schema(self) -> str:
        return f"{self.name}_{self.part.replace('.', '_')}" if self.part else self.name

    @property
    def stem(self) -> str:
        """What local files that belong to it are named after."""
        database = re.sub(r"\W", "_", self.url.partition("?")[0].rpartition("/")[2])
        return f"{database}.{self.name}"


Address = Path | Server


def locate(named: str | PathLike[str] | Server) -> Address:
    """No error quotes a URL, which may hold a password."""
    if isinstance(named, Server):
        return named
    if not isinstance(named, str) or not (other := _ANY_URL.match(named)):
        return Path(named)
    if not (other[1] or other[2]).lower().startswith("postgres"):
        raise InputError(f"memtap cannot keep a recording in {other[1]}. Give a file's path, or {_EXAMPLE}.")
    url = _URL.fullmatch(named)
    if not url or not _HOSTS.fullmatch(url["where"].partition("/")[0]):
        raise InputError(
            f"This is not a PostgreSQL URL such as {_EXAMPLE}. Put a password that has special characters in "
            "MEMTAP_DB_PASSWORD, or percent-encode them."
        )
    options: dict[str, str] = dict(re.findall(r"([^&=]+)=?([^&]*)", url["query"] or ""))
    name, password = unquote(options.pop("schema", Server.name)), options.pop("password", url["password"])
    if not _SCHEMA.fullmatch(name):
        raise InputError("The schema's name must be up to 48 lower-case letters, digits and underscores.")
    if secret := next((key for key in options if re.search("pass(?!file)|secret|scram_", unquote(key), re.I)), None):
        raise InputError(f"The URL's {unquote(secret)} would show in messages. Put it in a libpq service file.")
    query = "&".join(map("=".join, options.items()))
    rest = f"{url['user']}@" * bool(url["user"]) + url["where"] + f"?{query}" * bool(query)
    return Server(f"{url['scheme'].lower()}://{rest}", name, password=unquote(password) if password else None)


def typed(text: str) -> Address:
    """As a user gives it, with no shell to expand a `~`."""
    return found if isinstance(found := locate(text), Server) else Path(os.path.expanduser(text))


def beside(journal: Address, part: Part) -> Address:
    return replace(journal, part=part) if isinstance(journal, Server) else Path(f"{journal}.{part}")


def local_file(journal: Address, ending: str) -> Path:
    """For what stays on this machine: beside a file, or in the working folder for a server."""
    return Path(f"{journal.stem if isinstance(journal, Server) else journal}.{ending}")


def password_variable(address: Address) -> dict[str, str]:
    """For another process, whose command line must not show it."""
    is_given = isinstance(address, Server) and address.password
    return {"MEMTAP_DB_PASSWORD": is_given} if is_given else {}
