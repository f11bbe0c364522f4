"""`memtap run`: the proxy, and one command whose calls go through it."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..address import Server
from ..errors import MemtapError
from ..proxy import hook
from ..proxy.hook.patching import SEARCHES_VARIABLE
from ..proxy.routes import REPORTS_KEY_VARIABLE, REPORTS_SEGMENT, parse_route
from .output import tell
from .serve import serve
from .settings import Settings, load_settings

if TYPE_CHECKING:
    from .sidecar import Interception

_NOT_FOUND, _NOT_RUNNABLE = 127, 126


@click.command(context_settings={"allow_interspersed_args": False}, options_metavar="[OPTIONS] --")
@click.option("--intercept", is_flag=True, help="Also be the command's HTTPS_PROXY, for clients with a fixed address.")
@click.option("--intercept-port", metavar="N", help="The port for that.  [default: a free one]")
@click.option("--no-hook", is_flag=True, help="Load nothing into a Python command. Embedded stores are then not seen.")
@click.option("--port", metavar="N", help="The port for traffic.  [default: a free one]")
@click.option("--ui-port", metavar="N", help="The port for the UI, /healthz and /metrics.  [default: a free one]")
@click.option("--json", "as_json", is_flag=True, help="Print the closing summary as one line of JSON.")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(command: Sequence[str], intercept: bool, no_hook: bool, as_json: bool, **flags: Any) -> None:
    """Run COMMAND with its calls recorded, and exit with its status.

    The command's base-URL variables point at the proxy. In Python, a hook also reports the calls to
    embedded stores and to Mem0. A summary follows on standard error.
    """
    import secrets

    from ..proxy import variables
    from ..proxy.hook.channel import Channel, notice
    from ..store.keys import without_secrets
    from . import closing, patching
    from .sidecar import serving

    settings = load_settings(flags["db"], flags["config"]).override(routes=flags["routes"], patch=flags["patch"])
    settings.hand_down()
    if flags["db"] and isinstance(settings.db, Server):
        flags["db"] = str(settings.db)  # Without its password.
    patch = patching.load(settings)
    intercept = intercept or bool(flags["intercept_hosts"] or flags["intercept_bind"])
    if intercept and flags["intercept_port"] is None and settings.intercept_port is None:
        flags["intercept_port"] = "0"
    intercepting = flags["intercept_port"] is not None or settings.intercept_port is not None
    flagged = {parse_route(spec).name for spec in flags["routes"]}
    plan = variables.plan(os.environ, settings.routes, flagged, dotenv=_dotenv(command), intercepting=intercepting)
    flags["routes"] += tuple(f"{name}={url}" for name, url in plan.routes.items())
    for name in ("port", "ui_port"):
        if flags[name] is None and getattr(settings, name) == getattr(Settings, name):
            flags[name] = "0"

    key = secrets.token_urlsafe(16)
    with serving(list(_as_arguments(flags)), {REPORTS_KEY_VARIABLE: key}) as ready:
        url = ready.local_url or ready.url
        start, reports = closing.mark(settings.db), f"{url}/{REPORTS_SEGMENT}/{key}"
        environment = without_secrets(os.environ) | {name: url + path for name, path in plan.paths.items()}
        environment |= _proxying(ready.intercept, key) if ready.intercept else variables.bypassing(url, os.environ)
        environment.pop(hook.ADDRESS_VARIABLE, None)
        environment.pop(SEARCHES_VARIABLE, None)
        if not no_hook:
            environment |= _hook_variables(reports) | (patch.hook_variables() if patch else {})
        for name in sorted(flagged - {path.split("/")[1] for path in plan.paths.values()}):
            variable = "MEMTAP_ROUTE_" + re.sub(r"\W", "_", name).upper()
            environment[variable] = f"{url}/{name}"
            if flags["port"] == "0" and not (as_json or ready.intercept):
                _say(f"The route {name} is at {ready.url}/{name}, and in ${variable}. --port fixes its address.")
        if not as_json and sys.stderr.isatty():
            _say(f"See the answers at {ready.ui_url}")
        for warning in plan.warnings:
            _say(warning)
        launch = {"command": os.path.basename(command[0]), "hook": not no_hook, "intercept": bool(ready.intercept)}
        Channel().send_once(reports, notice("/launched", {**launch}))
        status = _run_command(command, environment)
    # Nothing that goes wrong with the summary may change the command's status.
    with suppress(KeyboardInterrupt, OSError):
        try:
            if start:
                closing.report(settings.db, start, as_json=as_json, patch=patch)
        except MemtapError as error:
            _say(str(error))
    raise click.exceptions.Exit(status)


run.params += [flag for flag in serve.params if not any(flag.opts == own.opts for own in run.params)]


def _as_arguments(flags: Mapping[str, Any]) -> Iterator[str]:
    """The flags that are `serve`'s, as they would be typed."""
    for flag in run.params:
        given = flags.get(flag.name or "")
        for value in (given or ()) if flag.multiple else [given]:
            if value is not None and value is not False:
                yield flag.opts[0] if value is True else f"{flag.opts[0]}={value}"


def _dotenv(command: Sequence[str]) -> str:
    """Every .env that a loader may find: they look upward, from here or from the script."""
    starts = [Path.cwd(), *(Path(word).absolute().parent for word in command[1:] if os.path.isfile(word))]
    texts: list[str] = []
    for folder in dict.fromkeys(folder for start in starts for folder in (start, *start.parents)):
        with suppress(OSError):
            if (folder / ".env").is_file():
                texts.append((folder / ".env").read_text("utf-8-sig", errors="replace"))
    return "\n".join(texts)


def _proxying(interception: Interception, key: str) -> dict[str, str]:
    """Where a password is needed, the command gets this run's key, which is of no use once the run has ended."""
    return {
        name: value.replace("//", f"//memtap:{key}@")
        if interception.needs_password and name.upper() in ("HTTP_PROXY", "HTTPS_PROXY")
        else value
        for name, value in interception.env.items()
    }


def _hook_variables(reports: str) -> dict[str, str]:
    path = [str(Path(hook.__file__).with_name("path")), os.environ.get("PYTHONPATH")]
    return {hook.ADDRESS_VARIABLE: reports, "PYTHONPATH": os.pathsep.join(filter(None, path))}


def _run_command(command: Sequence[str], environment: Mapping[str, str]) -> int:
    from ..proxy.launch import run_to_end

    try:
        return run_to_end(command, environment)
    except FileNotFoundError:
        _say(f"The command {command[0]!r} was not found. Check its name, and PATH.")
        raise click.exceptions.Exit(_NOT_FOUND) from None
    except OSError as error:
        _say(f"Cannot run {command[0]!r}: {error.strerror}. For a script, name its interpreter first.")
        raise click.exceptions.Exit(_NOT_RUNNABLE) from None


def _say(message: str) -> None:
    tell(f"memtap: {message}")
