"""memtap's own keys. Each comes from a variable, or from a file that a variable names, and is never written."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Literal

from ..errors import InputError
from ..files import decode

Secret = Literal["MEMTAP_ENCRYPTION_KEY", "MEMTAP_REDACTION_KEY", "MEMTAP_INTERCEPT_PASSWORD", "MEMTAP_TOKEN"]


def read_secret(variable: Secret) -> str | None:
    """From the variable, or from the file that VARIABLE_FILE names. White space around it is no part of it."""
    given, file = os.environ.get(variable, "").strip(), os.environ.get(f"{variable}_FILE", "").strip()
    if given and file:
        raise InputError(f"Both {variable} and {variable}_FILE are set. Keep one of them.")
    return _from_file(Path(os.path.expanduser(file)), f"{variable}_FILE") if file else given or None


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
