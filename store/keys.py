"""memtap's own keys. Each comes from a variable, or from a file that a variable names, and is never written."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from ..errors import InputError
from ..files import decode

Secret = Literal[
    "MEMTAP_DB_PASSWORD",
    "MEMTAP_ENCRYPTION_KEY",
    "MEMTAP_OLD_ENCRYPTION_KEY",
    "MEMTAP_REDACTION_KEY",
    "MEMTAP_INTERCEPT_PASSWORD",
    "MEMTAP_TOKEN",
]
_OWN = re.compile(r"_MEMTAP_.*|MEMTAP_.*(KEY|PASSWORD|TOKEN|SECRET).*")
_URL_WITH_PASSWORD = re.compile(r"://[^/\s]*@(?![0-9]+(,|\s|$))|[?&]password=|(?i:postgres)[\w+]*://[^/]*:[^/]*@")


def read_secret(variable: Secret) -> str | None:
    """From the variable, or from the file that VARIABLE_FILE names. White space around it is no part of it."""
    given, file = os.environ.get(variable, "").strip(), os.environ.get(f"{variable}_FILE", "").strip()
    if given and file:
        raise InputError(f"Both {variable} and {variable}_FILE are set. Keep one of them.")
    return _from_file(Path(os.path.expanduser(file)), f"{variable}_FILE") if file else given or None


def without_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    """For a process that is not memtap's: no key, token or password of memtap's, nor the name of a file with one."""
    return {
        name: value
        for name, value in environment.items()
        if not _OWN.fullmatch(name) and not (name.startswith("MEMTAP_") and _URL_WITH_PASSWORD.search(value))
    }


def encryption_variables() -> dict[str, str]:
    """For a memtap process that inherits no other setting, and may start in another folder."""
    found = {name: os.environ.get(name, "").strip() for name in ("MEMTAP_ENCRYPTION_KEY", "MEMTAP_ENCRYPTION_KEY_FILE")}
    return {
        name: os.path.abspath(os.path.expanduser(value)) if name.endswith("_FILE") else value
        for name, value in found.items()
        if value
    }


def _from_file(path: Path, source: str) -> str:
    try:
        secret = decode(path.read_bytes()).strip()
    except OSError as error:
        raise InputError(f"{source}: cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"{source}: {path} is not text. Make a key with `openssl rand -hex 32`.") from None
    if not secret:
        raise InputError(f"{source}: {path} is empty. Make a key with `openssl rand -hex 32`.")
    return secret
