"""A recording as its user meets it: made by the proxy's process, and read through the commands' JSON."""

import json
from contextlib import contextmanager

from click.testing import CliRunner
from memtap.cli.main import cli
from memtap.model import iso, now
from memtap.store.journal import Journal

from tests.support.proxy import running_proxy


def moment():
    """The present, spelled so that it compares with an operation's times."""
    return iso(now())


def address_in(folder):
    return Recording.cluster.new_store() if Recording.cluster else folder / "memtap.db"


class Recording:
    cluster = None
    """Under `--engine postgres`."""

    def __init__(self, folder, db=None):
        self.db = db or address_in(folder)
        self.folder = folder

    @contextmanager
    def proxy(self, **routes):
        """Once the block ends, all of its traffic can be asked about."""
        with running_proxy(self.db, routes=routes, args=[f"--outbox={self.folder}/memtap.outbox"]) as proxy:
            yield proxy
        status = self.report("status", "--wait")
        assert (status["pending"], status["dropped"]) == (0, 0)

    def run(self, *arguments):
        result = CliRunner().invoke(cli, [*arguments, "--db", str(self.db)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def report(self, *arguments):
        return json.loads(self.run(*arguments, "--json"))

    def ops(self, *filters):
        """Oldest first."""
        return self.report("ops", "--limit", "0", *filters)[::-1]

    def show(self, operation):
        return self.report("show", operation)

    def trace(self, operation):
        return self.report("trace", operation)

    def explain(self, answer, expected, *flags):
        return self.report("explain", answer, "--expected", expected, *flags)

    def beliefs(self, user, *flags):
        """Texts by memory id."""
        return {belief["id"]: belief["text"] for belief in self.report("beliefs", "--user", user, *flags)}

    def edges(self):
        """Every edge of the graph, as (from, to, evidence, confidence)."""
        found = [edge for operation in self.ops() for edge in self.trace(operation["id"])["edges"]]
        return {(edge["from"], edge["to"], edge["evidence"], edge["confidence"]) for edge in found}

    def assert_rebuild_changes_nothing(self):
        operations, edges = self.ops(), self.edges()
        assert edges
        self.run("rebuild")
        assert self.ops() == operations
        assert self.edges() == edges

    def assert_holds_none_of(self, secrets):
        """Looks in every file, and in the journal's exchanges too, since compression would hide a secret."""
        files = b"".join(path.read_bytes() for path in self.folder.glob("memtap.db*"))
        exchanges, position = [], 0
        with Journal.open(self.db) as journal:
            while entry := journal.after(position):
                position, exchange = entry
                exchanges.append(repr(exchange).encode())
        assert exchanges
        assert [secret for secret in secrets if any(secret.encode() in data for data in (files, *exchanges))] == []
