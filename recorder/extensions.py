"""Reading an exchange with the recording's mappings, then the installed plug-ins, then memtap's own interceptors.

One that fails is reported once, and the next gets its turn. One that keeps overrunning the budget is given up on.
"""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import cache, lru_cache, partial
from importlib.metadata import EntryPoint, entry_points
from typing import NamedTuple

import msgspec

from .. import interceptors
from ..errors import InputError
from ..interceptors.call import Protocol
from ..interceptors.mapped import Mapped, MisfitError
from ..interceptors.mapping_file import parse_mapping
from ..model import Exchange, Reading
from ..store import Graph
from ..text import shorten
from .budget import Overrun, may_wait

log = logging.getLogger(__name__)

GROUP = "memtap.interceptors"
_PROBLEM_CHARS = 200
_REMEMBERED = 256
_MOST_OVERRUNS = 3
"""A plug-in that hangs on every call would otherwise cost the whole budget for each."""

_overruns = Counter[Protocol]()


class ExtensionError(Exception):
    """A mapping or a plug-in failed on an exchange, and no other interceptor could read it."""


class Plugin(NamedTuple):
    name: str
    source: str
    """Its distribution and version."""
    protocol: Protocol | None
    problem: str | None = None


@cache
def plugins() -> tuple[Plugin, ...]:
    """Those installed in this environment, by name, with the ones that did not load."""
    try:
        found = sorted(entry_points(group=GROUP), key=lambda entry: entry.name)
    except Exception as error:  # Any distribution's damaged entry_points.txt.
        log.warning("No plug-in is loaded, since the installed ones cannot be listed (%s).", _described(error))
        return ()
    return tuple(map(_load, found))


def broken_plugins() -> dict[str, str]:
    """Why each did not load, by name."""
    return {plugin.name: plugin.problem for plugin in plugins() if plugin.problem}


def _load(entry: EntryPoint) -> Plugin:
    source = f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.value
    try:
        loaded = entry.load()
        if isinstance(loaded, Protocol):
            return Plugin(entry.name, source, loaded)
        problem = f"{entry.value} is not a memtap.api.Protocol"
    except (Exception, SystemExit) as error:
        problem = _described(error)
    log.warning("The plug-in %s (%s) did not load, and is left out: %s.", entry.name, source, problem)
    return Plugin(entry.name, source, None, problem)


def reader_for(graph: Graph) -> Callable[[Exchange], Reading | None]:
    """Call it under the graph's write lock: another process may change the mappings between two batches."""
    loaded = {plugin.name: plugin.source for plugin in plugins() if plugin.protocol}
    if graph.derived_up_to == 0:
        graph.extensions.set("plugin", loaded)
    elif (used := graph.extensions.of("plugin")) != loaded:
        _warn_once(
            f"The graph was begun with {_named(used)}, and this process goes on with {_named(loaded)}. "
            "Run `memtap rebuild` where the plug-ins that you want are installed."
        )
    return reader_with(graph.extensions.of("mapping"))


def reader_with(mappings: Mapping[str, str]) -> Callable[[Exchange], Reading | None]:
    mapped = [(f"mapping {name}", _mapped(name, text)) for name, text in mappings.items()]
    extensions = [*mapped, *((f"plug-in {plugin.name}", plugin.protocol) for plugin in plugins())]
    return partial(_read, [(label, protocol) for label, protocol in extensions if protocol])


@lru_cache(_REMEMBERED)
def _mapped(name: str, text: str) -> Protocol | None:
    try:
        return Mapped(parse_mapping(text))
    except InputError as problem:
        log.warning("The saved mapping %s is left out; add it again. %s", name, problem)
        return None


def _read(extensions: Sequence[tuple[str, Protocol]], exchange: Exchange) -> Reading | None:
    failure: str | None = None
    for label, protocol in extensions:
        if _overruns[protocol] >= _MOST_OVERRUNS:
            failure = failure or f"the {label} is left out, having hung {_MOST_OVERRUNS} times"
            continue
        try:
            with nullcontext() if isinstance(protocol, Mapped) else may_wait():
                reading = protocol.read(exchange)
            if reading is not None:
                # A value of the wrong type would be stored, and break each query that loads it.
                return msgspec.json.decode(msgspec.json.encode(reading), type=Reading)
        except Overrun as overrun:
            if not isinstance(protocol, Mapped):
                _overruns[protocol] += 1
            raise Overrun(f"in the {label}, {overrun}") from None
        except MisfitError as misfit:
            failure = failure or f"in the {label}, {misfit}"
        except (Exception, SystemExit) as error:
            failure = failure or f"the {label} raised {type(error).__name__}"
            _warn_once(f"The {label} raised {type(error).__name__}. Such calls are left to the other interceptors.")
            log.debug("The cause:", exc_info=True)
    reading = interceptors.read(exchange)
    if reading is None and failure:
        _warn_once(f"Some calls are in the journal, but could not be read: {failure}.")
        raise ExtensionError(failure)
    return reading


@lru_cache(_REMEMBERED)
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def _named(sources: dict[str, str]) -> str:
    return ", ".join(f"the plug-in {name} ({source})" for name, source in sources.items()) or "no plug-in"


def _described(error: BaseException) -> str:
    return shorten(f"{type(error).__name__}: {error}", _PROBLEM_CHARS)
