"""Measures what an exchange costs at each step of a fleet, beside SQLite. docs/sizing.md gives the method.

It starts a PostgreSQL of its own, and reads that server's CPU time from /proc, so it needs Linux.
"""

import sys
from pathlib import Path

# Last in the path, so that the root's modules shadow no library.
sys.path.append(str(Path(__file__).resolve().parent.parent))

import json
import os
import tempfile
import time
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import click
import psycopg
from memtap.recorder.derive import derive_pending
from memtap.recorder.fleet.admission import admit_all
from memtap.recorder.fleet.reading import read_ahead
from memtap.store import Recording

from scripts.scale.recordings import START, cohort
from tests.fleet.processes import eventually, running_worker
from tests.fleet.senders import ROOM, Sender
from tests.support.postgres import MISSING, programs, running_postgres

_BATCH = 20
"""Calls that a recorder is handed at once."""


class Meter:
    """Adds up what the blocks of each name take."""

    def __init__(self, cluster):
        self._cluster, self.totals = cluster, {}
        self._postmaster = (cluster.data / "postmaster.pid").read_text().split()[0]

    def _server_seconds(self):
        ticks = 0
        for path in Path("/proc").glob("[0-9]*/stat"):
            try:
                fields = path.read_text().rpartition(")")[2].split()
            except OSError:
                continue
            if self._postmaster in (path.parent.name, fields[1]):
                ticks += sum(map(int, fields[11:15]))
        return ticks / os.sysconf("SC_CLK_TCK")

    def _log_bytes(self):
        return int(self._cluster.rows("SELECT pg_current_wal_insert_lsn() - '0/0'")[0][0])

    @contextmanager
    def __call__(self, name):
        trips = 0

        def counting(method):
            def counted(*arguments, **options):
                nonlocal trips
                trips += 1
                return method(*arguments, **options)

            return counted

        cursor, log, server = psycopg.RawCursor, self._log_bytes(), self._server_seconds()
        with patch.multiple(cursor, execute=counting(cursor.execute), executemany=counting(cursor.executemany)):
            wall, own = time.perf_counter(), time.process_time()
            yield
            wall, own = time.perf_counter() - wall, time.process_time() - own
        server, log = self._server_seconds() - server, self._log_bytes() - log
        taken = {"ms": wall * 1e3, "own_cpu_ms": own * 1e3, "server_cpu_ms": server * 1e3, "trips": trips, "wal": log}
        self.totals[name] = {key: self.totals.get(name, {}).get(key, 0) + value for key, value in taken.items()}


def batches(calls):
    return (calls[start : start + _BATCH] for start in range(0, len(calls), _BATCH))


def drain(step):
    while step():
        pass


def ship(journal, folder, calls):
    sidecar = Sender(journal, folder).enlist()
    for batch in batches(calls):
        sidecar.outbox.append([(call.ended_at, call) for call in batch], batch[0].ended_at - 1, 0, ROOM)
        sidecar.ship(batch[-1].ended_at)
    sidecar.stop()


def steps(cluster, folder, calls):
    meter, sizes = Meter(cluster), {}
    with Recording.open(folder / "memtap.db", create=True) as file:
        file.journal.append(calls[:1])
        derive_pending(file)  # Loads the readers.
        with meter("SQLite: journal"):
            for batch in batches(calls):
                file.journal.append(batch)
        with meter("SQLite: derive"):
            drain(lambda: derive_pending(file))
        sizes["SQLite"], operations = file.size(), file.graph.operations.count()
    with Recording.open(cluster.new_store(), create=True) as shared:
        with meter("sidecar: outbox and shipping"):
            ship(shared.journal, folder / "outbox", calls)
        sizes["outbox and network"] = shared.journal._db.value("SELECT sum(length(record)) FROM arrivals")
        with meter("worker: admit"):
            admit_all(shared.journal)
        with meter("worker: read and link"):
            drain(lambda: derive_pending(shared))
        sizes["PostgreSQL"] = shared.size()
        assert shared.graph.operations.count() == operations
        shared.graph.clear()
        with patch("memtap.store.postgres.readings._AHEAD", len(calls)), meter("worker: read ahead"):
            drain(lambda: read_ahead(shared))
        with meter("worker: link alone"):
            drain(lambda: derive_pending(shared))
    each = {name: {key: total / len(calls) for key, total in taken.items()} for name, taken in meter.totals.items()}
    return operations, each, {name: size / len(calls) for name, size in sizes.items()}


def rate(cluster, folder, calls, workers):
    """Exchanges a second, with which real workers clear a backlog that comes all at once."""
    with Recording.open(cluster.new_store(), create=True) as shared, ExitStack() as stack:
        for _ in range(workers):
            stack.enter_context(running_worker(shared.journal.path))
        with shared.journal.writing():  # Nothing is admitted meanwhile.
            with Recording.open(shared.journal.path) as other:
                ship(other.journal, folder / "outbox", calls)
            eventually(lambda: shared.journal.fleet.count_workers() == workers)
        began = time.perf_counter()
        while shared.graph.count_derived() < len(calls):
            time.sleep(0.05)
        return len(calls) / (time.perf_counter() - began)


@click.command(help=__doc__)
@click.option("--users", type=click.IntRange(1), default=30, show_default=True, help="Of about 16 turns each.")
@click.option("--workers", type=click.IntRange(1), multiple=True, default=(1, 2, 3), show_default=True)
@click.option("--json", "as_json", is_flag=True)
def main(users, workers, as_json):
    if not programs():
        raise click.ClickException(f"{MISSING}.")
    calls = cohort("sizing", START, users=users, width=1536)
    with running_postgres() as cluster, tempfile.TemporaryDirectory() as name:
        operations, each, sizes = steps(cluster, Path(name), calls)
        rates = {count: rate(cluster, Path(name), calls, count) for count in workers}
    sizes["relayed"] = sum(len(call.request_body) + len(call.response_body) for call in calls) / len(calls)
    if as_json:
        counts = {"exchanges": len(calls), "operations": operations}
        click.echo(json.dumps({**counts, "steps": each, "bytes": sizes, "rates": rates}))
        return
    base = each["SQLite: derive"]["ms"]
    click.echo(f"{len(calls):,} exchanges and {operations:,} operations. For each exchange:\n")
    click.echo(f"{'':30}{'ms':>7}{'ratio':>7}{'own CPU':>9}{'server':>8}{'trips':>7}{'WAL':>8}")
    for step, s in each.items():
        times = f"{s['ms']:7.2f}{s['ms'] / base:7.2f}{s['own_cpu_ms']:9.2f}{s['server_cpu_ms']:8.2f}"
        click.echo(f"{step:30}{times}{s['trips']:7.1f}{s['wal']:8,.0f}")
    click.echo("\nBytes: " + ", ".join(f"{name} {size:,.0f}" for name, size in sizes.items()))
    for count, per_second in rates.items():
        click.echo(f"With {count} at work: {per_second:,.0f} a second, {per_second * base / 1e3:.2f} of SQLite's rate.")


if __name__ == "__main__":
    main()
