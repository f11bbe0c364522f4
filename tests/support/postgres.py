"""A real PostgreSQL on a loopback port, with its files in a temporary folder. The benchmarks use it too."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

from memtap.address import Server

PASSWORD = "s3cret-of-the-store"
MISSING = "PostgreSQL is not installed"


def programs():
    """The folder of the newest server. Debian keeps it off the PATH."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = shutil.which("initdb") or (found[-1] if found else None)
    return initdb and Path(initdb).resolve().parent


class Cluster:
    """The role `memtap` needs no password. `guarded` needs PASSWORD, and may only create schemas."""

    def __init__(self, folder, settings):
        self.data = folder / "data"
        # The server refuses to run as root.
        self._user = pwd.getpwnam("nobody").pw_uid if os.getuid() == 0 else None
        if self._user:
            os.chown(folder, self._user, -1)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"postgresql://memtap@127.0.0.1:{self.port}/postgres"
        self._run("initdb", "--username=memtap", "--encoding=UTF8", "--locale=C", "--auth=trust", "--no-sync")
        (self.data / "pg_hba.conf").write_text("host all guarded all scram-sha-256\nhost all memtap all trust\n")
        settings = {"port": self.port, "listen_addresses": "'127.0.0.1'", "unix_socket_directories": "''", **settings}
        with (self.data / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = {value}\n" for name, value in settings.items())

    def _run(self, program, *arguments, check=True):
        command = [programs() / program, f"--pgdata={self.data}", *arguments]
        done = subprocess.run(command, user=self._user, cwd="/", capture_output=True, text=True)
        assert not (check and done.returncode), done.stdout + done.stderr

    def start(self):
        self._run("pg_ctl", "start", "--wait", f"--log={self.data}/log")

    def stop(self, mode="fast", check=True):
        """`immediate` is a crash."""
        self._run("pg_ctl", "stop", "--wait", f"--mode={mode}", check=check)

    @contextmanager
    def stopped(self, mode="fast"):
        self.stop(mode)
        try:
            yield
        finally:
            self.start()

    def rows(self, sql, parameters=None):
        import psycopg

        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(sql, parameters)
            return cursor.fetchall() if cursor.description else []

    def new_store(self):
        return Server(self.url, f"t{uuid.uuid4().hex[:12]}")

    def drop(self, store):
        for (schema,) in self.rows("SELECT nspname FROM pg_namespace WHERE starts_with(nspname, %s)", [store.name]):
            self.rows(f'DROP SCHEMA "{schema}" CASCADE')


@contextmanager
def running_postgres(**settings):
    with tempfile.TemporaryDirectory(prefix="memtap-postgres-") as folder:
        cluster = Cluster(Path(folder), settings)
        try:
            cluster.start()
            cluster.rows(
                f"CREATE ROLE guarded LOGIN PASSWORD '{PASSWORD}'; GRANT CREATE ON DATABASE postgres TO guarded"
            )
            yield cluster
        finally:
            cluster.stop("immediate", check=False)
