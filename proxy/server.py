"""The proxy's life: start the recorder, accept traffic, and stop with everything in the journal.

The first signal closes the ports and lets open calls finish. The second, or the end of the grace
period, cuts them. Only a further one gives up on a recorder that is still writing.
"""

from __future__ import annotations

import asyncio
import gc
import logging
import resource
import signal
import socket
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Protocol

import uvloop

from ..errors import ServeError
from . import ui_port
from .connections import Connections, Port
from .gauges import Gauge
from .handover import Handover
from .interception import Interception
from .listeners import BACKLOG, Listeners
from .metrics import Metrics
from .patching import Patcher
from .relay import Relay
from .routes import Route
from .secure import Handshake
from .sides import probe_when_silent
from .ui_process import UiProcess

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 5
"""How long a stop waits for the recorder before it says so, and lets a signal end the wait."""
_OPEN_FILES = 65536


class Entrance(Protocol):
    """A way in for traffic, as a stop sees it."""

    def busy(self) -> int: ...
    async def drain(self) -> None: ...
    def cut(self) -> None: ...


def serve(
    listeners: Listeners,
    routes: Sequence[Route],
    recorder: Sequence[str],
    grace: float,
    on_ready: Callable[[], None],
    interception: Interception | None = None,
    gauges: Mapping[str, Sequence[str]] | None = None,
    ui: UiProcess | None = None,
    patcher: Patcher | None = None,
) -> None:
    """Relay until a signal says stop.

    `recorder` is the command that starts the recorder process, and `gauges` has those that print figures for metrics.
    """
    _allow_many_connections()
    uvloop.run(_serve(listeners, routes, Handover(recorder), grace, on_ready, interception, gauges or {}, ui, patcher))


async def _serve(
    listeners: Listeners,
    routes: Sequence[Route],
    handover: Handover,
    grace: float,
    on_ready: Callable[[], None],
    interception: Interception | None,
    gauges: Mapping[str, Sequence[str]],
    ui: UiProcess | None,
    patcher: Patcher | None,
) -> None:
    signalled = _watch_signals()
    try:
        if not await _unless(signalled, handover.start()):
            return
        connections = Connections()
        entrances: list[Entrance] = [connections]
        servers: list[asyncio.Server] = []
        readers = {name: Gauge(command) for name, command in gauges.items()}
        metrics = Metrics(routes, handover, partial(_open_calls, entrances), readers)
        if interception:
            from .mitm import Interceptor

            entrances.append(interceptor := Interceptor(interception, metrics.hand_over, patcher))
            servers.append(await interceptor.start())
        relay = Relay(routes, metrics.hand_over, metrics.note_delay, patcher)
        servers += await _accept(listeners, relay, partial(ui_port.answer, metrics, ui), connections)
        gc.freeze()  # What start-up made stays, and walking it would be most of each collection's pause.
        on_ready()
        await signalled.wait()
        for server in servers:
            server.close()
        await _finish_calls(entrances, signalled, grace)
    finally:
        if ui:
            await ui.stop()
        await _finish_recording(handover, signalled)


async def _accept(listeners: Listeners, relay: Relay, ui: Port, clients: Connections) -> list[asyncio.Server]:
    ports: dict[socket.socket, Port] = {listeners.main: relay.by_prefix}
    ports |= {listener: partial(relay.at_root, route) for route, listener in listeners.roots.items()}
    if listeners.local:
        ports[listeners.local] = relay.by_prefix
    ports[listeners.ui] = ui  # Last, so that it is healthy only once the others answer.
    servers: list[asyncio.Server] = []
    for listener, port in ports.items():
        probe_when_silent(listener)  # Its connections inherit that.
        tls = None if listener is listeners.local else listeners.tls
        factory = partial(Handshake, tls, port, clients) if tls else clients.factory(port)
        servers.append(await asyncio.get_running_loop().create_server(factory, sock=listener, backlog=BACKLOG))
    return servers


def _open_calls(entrances: Sequence[Entrance]) -> int:
    return sum(entrance.busy() for entrance in entrances)


async def _finish_calls(entrances: Sequence[Entrance], signalled: asyncio.Event, grace: float) -> None:
    signalled.clear()
    if busy := _open_calls(entrances):
        log.info("Stopping. Open calls (%d) get %g seconds to finish; press Ctrl-C to cut them now.", busy, grace)
    with suppress(TimeoutError):
        async with asyncio.timeout(grace):
            await _unless(signalled, _drain(entrances))
    for entrance in entrances:
        entrance.cut()
    await _drain(entrances)


async def _drain(entrances: Sequence[Entrance]) -> None:
    await asyncio.gather(*(entrance.drain() for entrance in entrances))


async def _finish_recording(handover: Handover, signalled: asyncio.Event) -> None:
    closing = asyncio.create_task(handover.close())
    await asyncio.wait([closing], timeout=PATIENCE_SECONDS)
    if not closing.done():
        log.info("Waiting for the recorder to write %d calls; press Ctrl-C to give them up.", handover.unrecorded)
    signalled.clear()
    await _unless(signalled, closing)
    if handover.unrecorded:
        raise ServeError(f"{handover.unrecorded} relayed calls did not reach the journal.")


async def _unless(signalled: asyncio.Event, work: Coroutine[None, None, None] | asyncio.Task[None]) -> bool:
    """Do the work, and say whether it finished. A signal cancels it."""
    task, interruption = asyncio.ensure_future(work), asyncio.create_task(signalled.wait())
    try:
        await asyncio.wait([task, interruption], return_when=asyncio.FIRST_COMPLETED)
    finally:
        interruption.cancel()
        task.cancel()
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()
    return not task.cancelled()


def _watch_signals() -> asyncio.Event:
    signalled = asyncio.Event()
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Under nohup it stays ignored.
        numbers.append(signal.SIGHUP)
    for number in numbers:
        asyncio.get_running_loop().add_signal_handler(number, signalled.set)
    return signalled


def _allow_many_connections() -> None:
    """Each open call takes two descriptors, and the usual soft limit is 256 or 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
