import json

import pytest
from click.testing import CliRunner
from memtap.attribution import transport
from memtap.cli.main import cli

from tests.support.source import ROOT


@pytest.fixture(scope="session")
def stress():
    """Runs the command in this process and in `folder`, with no pause before a retry. It adds --json."""

    def run(folder, *flags, status=0, env=None):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder)
            patch.setattr(transport, "pause", lambda _: None)
            patch.setenv("PYTHONPATH", str(ROOT), prepend=":")
            done = CliRunner().invoke(cli, ["stress", "--json", *map(str, flags)], env=env, catch_exceptions=False)
        assert done.exit_code == status, done.stderr
        return json.loads(done.stdout or "null"), done.stderr

    return run
