"""`export`."""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Callable, Generator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import click
from msgspec.structs import astuple

from ..address import Address
from ..attribution.lookup import find_moment, find_operation
from ..errors import InputError
from ..export.excerpt import Excerpt
from ..export.files import protect_recording, whole_file
from ..export.formats import FORMATS, writer_of
from ..model import SECOND, Scope
from ..recorder.derive import derive_pending
from ..recorder.fleet.admission import admit
from ..recorder.redaction.queries import Queries
from ..store import Recording
from ..store.sweep import Selection
from ..text import counted
from .output import json_option, print_json, tell
from .session import open_recording, progress_bar
from .settings import Settings, with_settings

_BINARY = {"otlp"}
_STANDARD_OUTPUT = ("-", "/dev/stdout")
_WORTH_A_BAR = 2000
_SETTLE_SECONDS = 30
_BATCH_SIZE = 512


@dataclass(frozen=True)
class _Wanted:
    """The selection, as it was typed."""

    db: Address
    op: str | None
    scope: Scope
    since: str | None

    @contextmanager
    def excerpt(self) -> Generator[Excerpt]:
        with open_recording(self.db) as recording:
            graph = recording.graph
            scope = Scope(*(id and Queries(graph).id(id) for id in astuple(self.scope)))
            selection = Selection(scope, find_moment(graph, self.since) if self.since else 0)
            root = None if self.op is None else find_operation(graph, self.op, user=scope.user)
            yield Excerpt(recording, selection, root)


@click.command()
@click.argument("op", required=False)
@click.option("--format", "format_", type=click.Choice([*FORMATS, "html"], case_sensitive=False), required=True)
@click.option(
    "--output", "-o", metavar="FILE", help="Write this file, whole or not at all.  [default: standard output]"
)
@click.option("--user", metavar="ID")
@click.option("--agent", metavar="ID")
@click.option("--session", metavar="ID")
@click.option("--since", metavar="TIME", help="An ISO 8601 time, an age such as 15m, or an operation's id.")
@click.option("--expected", metavar="TEXT", help="For html: what the answer should have said.")
@click.option("--evidence", metavar="TEXT", help="For html: the words in which the user gave the fact.")
@click.option("--claim", metavar="TEXT", help="For html: the wrong part of the answer.")
@click.option("--endpoint", metavar="URL", help="Send OTLP to this receiver, with OTEL_EXPORTER_OTLP_HEADERS.")
@click.option("--send", is_flag=True, help="Send OTLP to OTEL_EXPORTER_OTLP_ENDPOINT.")
@click.option("--follow", is_flag=True, help="Keep sending as calls are recorded, from where the last run stopped.")
@click.option(
    "--settle",
    type=click.IntRange(0, 86_400),
    metavar="SECONDS",
    help=f"How long --follow lets a turn or an add be quiet first.  [default: {_SETTLE_SECONDS}]",
)
@click.option("--checkpoint", metavar="FILE", help="Where --follow keeps its place.  [default: beside the database]")
@click.option(
    "--batch-size", type=click.IntRange(1), metavar="N", help=f"Spans in a request.  [default: {_BATCH_SIZE}]"
)
@json_option
@with_settings
def export(
    settings: Settings,
    op: str | None,
    format_: str,
    output: str | None,
    user: str | None,
    agent: str | None,
    session: str | None,
    since: str | None,
    endpoint: str | None,
    send: bool,
    follow: bool,
    settle: int | None,
    checkpoint: str | None,
    batch_size: int | None,
    as_json: bool,
    **asked: str | None,
) -> None:
    """Write the graph for other tools, or send it to an OpenTelemetry receiver.

    With OP, only that operation and all that flowed into it. The format html is an audit of the
    answer OP, to attach to a ticket.
    """
    sends, prints = send or follow or endpoint is not None, output is None or output in _STANDARD_OUTPUT
    audits, is_asked = format_ == "html", any(text is not None for text in asked.values())
    for wrong, message in (
        (audits and op is None, "An audit is of one answer. Give its id, or `last`."),
        (
            audits and any((agent, session, since)),
            "An audit is of one answer. Leave out --agent, --session and --since.",
        ),
        (is_asked and not audits, "--expected, --evidence and --claim need --format html."),
        (sends and format_ != "otlp", "Only OTLP can be sent. Give --format otlp, or write a file with --output."),
        (sends and output is not None, "Give --output to write a file, or --endpoint to send, but not both."),
        (follow and op is not None, "An operation's trace does not grow. Leave out OP or --follow."),
        (not follow and (settle, checkpoint) != (None, None), "--settle and --checkpoint need --follow."),
        (not sends and batch_size is not None, "--batch-size needs --endpoint, --send or --follow."),
        (as_json and prints and not sends, "--json reports on an export that goes elsewhere. Add --output FILE."),
        ("" in (output, checkpoint), "The file's name is empty. Check --output and --checkpoint."),
    ):
        if wrong:
            raise InputError(message)

    wanted, batch_size = _Wanted(settings.db, op, Scope(user, agent, session), since), batch_size or _BATCH_SIZE
    if follow:
        report = _follow(wanted, endpoint, batch_size, _SETTLE_SECONDS if settle is None else settle, checkpoint)
    elif sends:
        report = _send(wanted, endpoint, batch_size)
    elif audits:
        report = _audit(settings, None if prints else output, operation=op, user=user, **asked)
    else:
        report = _write(wanted, format_, None if prints else output)
    if as_json:
        print_json({"format": format_, "to": None, "operations": None, "spans": None, "rejected": None} | report)
    if report.get("rejected") and not follow:
        raise click.exceptions.Exit(2)


def _write(wanted: _Wanted, format_: str, output: str | None) -> dict[str, object]:
    write = writer_of(format_)
    with _destination(wanted.db, output) as out:
        if format_ in _BINARY and out.isatty():
            raise InputError(f"{format_} is binary, and this is a terminal. Give --output FILE or --endpoint URL.")
        with wanted.excerpt() as excerpt, _counting(excerpt, shown=not out.isatty()) as count:
            write(excerpt, out)
    if output is not None:
        tell(f"Wrote {counted(count, 'operation')} to {output}.")
    return {"to": output, "operations": count}


def _audit(settings: Settings, output: str | None, **asked: str | None) -> dict[str, object]:
    from ..web.audit import audit_page
    from .ui import web_options

    with _destination(settings.db, output) as out, open_recording(settings.db):
        out.write(audit_page(web_options(settings), **asked).encode())
    if output is not None:
        tell(f"Wrote the audit to {output}.")
    return {"to": output}


@contextmanager
def _destination(db: Address, output: str | None) -> Generator[BinaryIO]:
    destination = nullcontext(sys.stdout.buffer) if output is None else whole_file(_outside(db, output))
    # Leaving by an exception takes the unfinished file away.
    with _on_signals(lambda: sys.exit(128 + signal.SIGTERM), signal.SIGTERM), destination as out:
        yield out
        out.flush()


def _send(wanted: _Wanted, url: str | None, batch_size: int) -> dict[str, object]:
    from ..export import otlp
    from ..export.environment import find_endpoint
    from ..export.sender import Sender, SendError

    with closing(Sender(find_endpoint(url), tell)) as sender, wanted.excerpt() as excerpt, _counting(excerpt) as count:
        try:
            for batch in otlp.batches(otlp.Tracer(excerpt).spans(), batch_size):
                sender.send(batch)
        except SendError:
            if sender.accepted:
                tell(f"Stopped after {counted(sender.accepted, 'span')}. Another run sends the same ids again.")
            raise
    return _sent(str(sender.endpoint), sender.accepted, sender.rejected) | {"operations": count}


def _follow(
    wanted: _Wanted, url: str | None, batch_size: int, settle: int, checkpoint: str | None
) -> dict[str, object]:
    from ..export.environment import find_endpoint
    from ..export.follow import Follower, default_checkpoint
    from ..export.sender import Sender

    @contextmanager
    def opened() -> Generator[Recording]:
        with Recording.open(wanted.db) as recording:
            admit(recording.journal)
            derive_pending(recording, give_way=True)
            yield recording

    stop = _Stop()
    with closing(Sender(find_endpoint(url), tell, persistent=True, pause=stop.pause)) as sender:
        file = _outside(wanted.db, checkpoint) if checkpoint else default_checkpoint(wanted.db, sender, wanted.scope)
        with wanted.excerpt() as excerpt:
            follower = Follower(sender, excerpt.selection, file, settle=settle * SECOND, batch_size=batch_size)
        with _on_signals(stop.ask, signal.SIGINT, signal.SIGTERM), suppress(KeyboardInterrupt):
            place = "Going on from" if follower.resumes else "The place is kept in"
            tell(f"Sending to {sender.endpoint} until Ctrl-C. {place} {file}.")
            follower.run(opened, stop.pause)
    return _sent(str(sender.endpoint), sender.accepted, sender.rejected)


def _sent(to: str, accepted: int, rejected: int) -> dict[str, object]:
    tell(f"Sent {counted(accepted, 'span')} to {to}." + (f" It rejected {rejected:,} more." if rejected else ""))
    return {"to": to, "spans": accepted, "rejected": rejected}


def _outside(db: Address, name: str) -> Path:
    path = Path(os.path.expanduser(name))
    protect_recording(path, db)
    return path


@contextmanager
def _counting(excerpt: Excerpt, *, shown: bool = True) -> Generator[int]:
    if not (count := excerpt.count()):
        tell("No operation is selected, so the export is empty. `memtap ops` lists what is recorded.")
    with progress_bar("Exporting", count, shown=shown and count >= _WORTH_A_BAR) as excerpt.progress:
        yield count


class _Stop:
    """Ends the work at its next pause, so that a request under way is answered and counted."""

    def __init__(self) -> None:
        self._asked_at: float | None = None

    def ask(self) -> None:
        """Asked again later, it does not wait. Two signals at once are one, from a parent that passed it on."""
        if self._asked_at is None:
            self._asked_at = time.monotonic()
        elif time.monotonic() - self._asked_at > 1:
            raise KeyboardInterrupt

    def pause(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._asked_at is None:
            if (left := deadline - time.monotonic()) <= 0:
                return
            time.sleep(min(left, 0.1))
        raise KeyboardInterrupt


@contextmanager
def _on_signals(react: Callable[[], None], *signals: signal.Signals) -> Generator[None]:
    before = {number: signal.signal(number, lambda _number, _frame: react()) for number in signals}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
