import json

import pytest
from click.testing import CliRunner
from memtap.cli.main import cli
from memtap.model import iso

from tests.support.traffic import said


@pytest.fixture
def run(tmp_path):
    def run(*flags):
        return CliRunner().invoke(cli, ["check", *flags, "--db", str(tmp_path / "memtap.db")], catch_exceptions=False)

    return run


def cut_off(traffic, user, text="User keeps bees"):
    return traffic.begin_add(user, said(f"I am {user}."), [text], flaw="truncated")


def test_faults_with_one_cause_are_one_finding(traffic, run):
    first, second = cut_off(traffic, "ben"), cut_off(traffic, "ana")
    result = run("--json")
    [finding] = json.loads(result.stdout)
    assert result.exit_code == 1
    assert (finding["rule"], finding["name"], finding["operations"]) == ("M1", "extraction-cut-off", [first, second])
    assert (finding["count"], finding["users"]) == (2, ["ana", "ben"])
    assert finding["first_seen"] == iso(traffic[first].started_at)


def test_flags_narrow_the_findings(traffic, run):
    first, second = cut_off(traffic, "ben"), cut_off(traffic, "ana")
    for flags in (["--user", "ana"], ["--since", first], ["--user", "ana", "--rule", "m1,cross-user-leak"]):
        assert [finding["operations"] for finding in json.loads(run("--json", *flags).stdout)] == [[second]]
    assert run("--rule", "M2").exit_code == 0


def test_an_unknown_rule_is_bad_usage(run):
    result = run("--rule", "M99")
    assert result.exit_code == 2
    assert "M1 to M18" in result.stderr


def test_chat_alone_is_no_memory_traffic(traffic, run):
    traffic.answer("Hello?", "Hello.")
    result = run("--json")
    assert (result.exit_code, json.loads(result.stdout)) == (3, [])
    traffic.remember("ana", "I keep bees.", m1="User keeps bees")
    assert (run().exit_code, run("--user", "ben").exit_code) == (0, 3)


def test_recorded_text_cannot_drive_the_terminal(traffic, run):
    operation = cut_off(traffic, "ana\x1b[2J", "[bold]\x1b[31mbees")
    text = run().stdout
    assert "\x1b" not in text
    assert "[bold]" in text
    assert f"memtap show {operation}" in text
