"""Which `MEMTAP_*` variables mean something. A misspelt one would leave a safeguard off without a word."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import get_args

from ..controls import printable
from ..store.keys import Secret
from .settings import setting_variables

_OTHERS = (
    "MEMTAP_CONFIG",
    "MEMTAP_CA_DIR",
    "MEMTAP_JUDGE_API_KEY",
    "MEMTAP_REPLAY_API_KEY",
    "MEMTAP_STRESS_API_KEY",
    # The scripts of a clone read these.
    "MEMTAP_PYTHON",
    "MEMTAP_LOCOMO",
    # memtap sets these for the processes that it starts.
    "MEMTAP_HOOK",
    "MEMTAP_HOOK_SEARCHES",
    "MEMTAP_REPORTS_KEY",
    "MEMTAP_STRESS_NO_KEY",
)
_FAMILIES = re.compile(r"MEMTAP_(ROUTE_\w+|\w+_API_KEY)")
"""`run` gives its command each route's address, and `fix` and `stress` take a key for each job."""
_SERVICE_LINK = re.compile(r"\w+_(SERVICE_(HOST|PORT(_\w+)?)|PORT_\d+_(TCP|UDP|SCTP)(_(PROTO|PORT|ADDR))?)")
"""Kubernetes sets these, and NAME_PORT=tcp://..., for each service in the namespace. Its name may start with memtap."""


def known_variables() -> set[str]:
    secrets = [name + ending for name in get_args(Secret) for ending in ("", "_FILE")]
    return {*setting_variables(), *secrets, *_OTHERS}


def is_known(name: str) -> bool:
    return name in known_variables() or bool(_FAMILIES.fullmatch(name))


def misspelt(environ: Mapping[str, str]) -> dict[str, str]:
    """A warning for each variable that looks like memtap's and is not. None shows a value, which may be a key."""
    return {
        name: f"{printable(name)} is set, but memtap has no such variable, so it has no effect.{_guess(name)}"
        for name, value in sorted(environ.items())
        if name.strip().upper().startswith(("MEMTAP_", "MEMTAP-"))
        and not (is_known(name) or _SERVICE_LINK.fullmatch(name) or value.startswith("tcp://"))
    }


def _guess(name: str) -> str:
    from difflib import get_close_matches

    # Without the prefix, which would make any two names look alike.
    endings = [known.removeprefix("MEMTAP_") for known in known_variables()]
    near = get_close_matches(name.strip().upper()[len("MEMTAP_") :], endings, n=1)
    return "".join(f" Did you mean MEMTAP_{ending}?" for ending in near)
