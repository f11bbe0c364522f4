"""Where a recording is: in a file, or in a schema of a PostgreSQL database."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Literal, Self, get_args
from urllib.parse import unquote

from .errors import InputError

_URL = re.compile(
    r"(?P<scheme>postgres(?:ql)?)(?:\+\w+)?://(?:(?![^/@]*[?&](?:user|password)=)"
    r"(?P<user>[^:/@]*)(?::(?P<password>[^/]*))?@)?"
    r"(?P<where>[^?@]*)(?:\?(?P<query>(?:\w[\w%]*=[^&#]*(?:&|$)|&)*))?",
    re.IGNORECASE,
)
_ANY_URL = re.compile(r"([a-z][a-z0-9+]+)://", re.IGNORECASE)
_MEANT_FOR_POSTGRES = re.compile(r"\bpostgres(ql)?(\+\w+)?:/|\bpassword\s*=|\bdbname\s*=", re.IGNORECASE)
"""Also inside other text, or as `host=... password=...`. Taken for a file's name, that would show in messages."""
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
        return self.name + _ending(self.part) if self.part else self.name

    @property
    def stem(self) -> str:
        """What local files that belong to it are named after."""
        database = re.sub(r"\W", "_", self.url.partition("?")[0].rpartition("/")[2])
        return f"{database}.{self.name}"


Address = Path | Server


def _ending(part: Part) -> str:
    return f"_{part.replace('.', '_')}"


def _unquoted(text: str) -> str:
    """`docker run --env-file` keeps the quotes around a value."""
    text = text.strip()
    return text[1:-1] if text.startswith(("'", '"')) and text.endswith(text[0]) else text


def means_server(named: str | PathLike[str]) -> bool:
    """It is no file's name, although it may be no URL that `locate` takes either."""
    text = os.fspath(named)
    return bool(_ANY_URL.match(_unquoted(text)) or (_MEANT_FOR_POSTGRES.search(text) and not os.path.exists(text)))


def locate(named: str | PathLike[str] | Server) -> Address:
    """No error quotes a URL, which may hold a password."""
    if isinstance(named, Server):
        return named
    if not means_server(named):
        return Path(named)
    text = _unquoted(os.fspath(named))
    if (other := _ANY_URL.match(text)) and not other[1].lower().startswith("postgres"):
        raise InputError(f"memtap cannot keep a recording in {other[1]}. Give a file's path, or {_EXAMPLE}.")
    url = _URL.fullmatch(text)
    if not url or not _HOSTS.fullmatch(url["where"].partition("/")[0]) or re.search("%00|\0", text):
        raise InputError(
            f"This is not a PostgreSQL URL such as {_EXAMPLE}. Put a password that has special characters in "
            "MEMTAP_DB_PASSWORD, or percent-encode them."
        )
    options: dict[str, str] = dict(re.findall(r"([^&=]+)=([^&]*)", url["query"] or ""))
    name, password = unquote(options.pop("schema", Server.name)), options.pop("password", url["password"])
    if not _SCHEMA.fullmatch(name):
        raise InputError("The schema's name must be up to 48 lower-case letters, digits and underscores.")
    if ending := next((end for part in get_args(Part) if name.endswith(end := _ending(part))), None):
        raise InputError(f"The schema's name must not end in {ending}, which memtap adds to that of another recording.")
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
