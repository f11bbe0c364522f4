"""Verdicts, queries and settings on redacted recordings of a small scripted agent."""

import json

import pytest
from click.testing import CliRunner
from memtap.api import open_recording
from memtap.attribution.lineage.rereading import is_reread
from memtap.cli.main import cli
from memtap.cli.redaction import read_detectors
from memtap.cli.settings import load_settings
from memtap.errors import InputError
from memtap.model import END_OF_TIME
from memtap.recorder.journalling import Scribe
from memtap.recorder.policy import Redaction
from memtap.recorder.redaction.pseudonyms import Key
from memtap.recorder.redaction.queries import as_recorded
from memtap.recorder.redaction.redactor import Redactor
from memtap.recorder.redaction.replies import reply_filter
from memtap.recorder.redaction.schemes import declare
from memtap.store import Journal, Recording
from msgspec import msgpack

from tests.fix.world import ANSWERING, Agent, Model, bullets, crowded
from tests.recorder.captures import capture
from tests.support.journalled import answer, append
from tests.support.residue import residue

KEY, USER = "a key for the tests only", "ada@example.com"
ALL = Redaction(read_detectors("all"), {"member": r"MB-\d{4}|Lovelace"})
FACTS = {
    "phone number": ("415-555-2671", "+1 (415) 555 2671", "212-555-0188"),
    "email address": ("ada@home.example", "Ada@Home.example", "ada@work.example"),
    "account number": ("31926819", "3192 6819", "55779911"),
    "password": ("Tr0ub4dor", "Tr0ub4dor", "hunter2x"),
    "membership": ("MB-4471", "MB-4471", "MB-9020"),
}
"""As it was said, as it is expected, and another value."""


@pytest.fixture(autouse=True)
def _key(monkeypatch):
    monkeypatch.setenv("MEMTAP_REDACTION_KEY", KEY)


def redacted(agent):
    with Journal.open(agent.db, create=True) as journal:
        declare(journal, ALL)
    agent.exchanges = list(map(Redactor(ALL, Key(KEY)).exchange, agent.exchanges))
    return agent.save()


def story(folder, thing, fault):
    said, _, other = FACTS[thing]
    fact, old = (f"My {thing} is {value}." for value in (said, other))
    facts = {"dropped": [f"Has a {thing}."], "changed": [old], "stale": [old]}.get(fault, [fact])
    agent = Agent(folder, Model(extract=lambda _: json.dumps({"facts": facts})))
    agent.model.answer = lambda prompt: old if fault == "misread" else prompt.splitlines()[2][2:]
    if fault == "stale":
        agent.hear(USER, old)
        facts = [fact]
    agent.hear(USER, fact)
    notes = bullets(agent.search(USER, f"What is my {thing}?")[:1] if fault != "stale" else [{"text": old}])
    agent.chat(USER, ("system", ANSWERING + notes), ("user", f"What is my {thing}?"))
    return agent


def run(*arguments, db):
    return CliRunner().invoke(cli, [*map(str, arguments), "--db", str(db)])


@pytest.mark.parametrize(
    ("thing", "fault", "stages"),
    [
        *((thing, "changed", {"extraction"}) for thing in FACTS),
        ("phone number", None, {"none"}),
        ("phone number", "dropped", {"extraction"}),
        ("phone number", "stale", {"stale", "context"}),
        ("phone number", "misread", {"response"}),
    ],
)
def test_a_personal_fact_gets_the_verdict_that_it_gets_in_the_clear(tmp_path, thing, fault, stages):
    said, expected, _ = FACTS[thing]
    verdicts = []
    for name, keep, wanted in (("clear", Agent.save, said), ("redacted", redacted, expected)):
        (tmp_path / name).mkdir()
        with open_recording(keep(story(tmp_path / name, thing, fault)).db) as recording:
            verdict = recording.explain(question=f"What is my {thing}?", user=USER, expected=wanted)
            verdicts.append((verdict.stage, verdict.cause and verdict.cause.id))
    assert verdicts[0] == verdicts[1]
    assert verdicts[0][0] in stages


def test_a_memory_whose_value_was_learnt_late_is_still_the_one_that_was_written(tmp_path):
    agent = Agent(tmp_path)
    agent.store(USER, "Pays from 31926819")
    agent.store(USER, "My account number is 31926819")
    agent.search(USER, "Pays from where?")
    run("status", "--wait", db=redacted(agent).db)
    with Recording.open(agent.db) as recording:
        versions = recording.graph.memories.live(END_OF_TIME - 1)
    assert [bool(version.written_by) for version in versions] == [True, True]


@pytest.mark.parametrize(
    ("stored", "same"),
    [
        ("Nyx pays from 3192-6819", True),
        ("PiiName3fvwqc26ahg3 pays from 31926819", True),
        ("Nyx pays from savings", False),
        ("Nyx Vale pays from 31926819", False),
        ("Nyx paid from 31926819", False),
        ("Nyx pays from PiiBank1aaaaaaaaaa1", False),
    ],
)
def test_only_a_pseudonym_for_a_likely_value_leaves_a_text_the_same(stored, same):
    hit = "PiiName3fvwqc26ahg3 pays from PiiBank2ketzekm84h0"
    assert is_reread(hit, stored) == is_reread(stored, hit) == same


@pytest.fixture
def db(tmp_path):
    return redacted(story(tmp_path, "account number", "changed")).db


def test_commands_take_what_was_really_said(db, tmp_path):
    def report(*arguments):
        return json.loads(run(*arguments, "--json", db=db).stdout)

    assert len(report("beliefs", "--user", USER)) == 1
    assert {operation["kind"] for operation in report("ops", "--grep", "3192-6819", "--user", USER)} == {"extract"}
    (cases := tmp_path / "cases.csv").write_text(
        f"question,user,expected\nWhat is my account number?,{USER},31926819\n"
    )
    assert [verdict["stage"] for verdict in report("explain", "--cases", cases)] == ["extraction"]
    assert report("status")["redaction"]["patterns"] == report("doctor")["redaction"]["patterns"] == ["member"]
    assert "Redacted: email, phone" in run("status", db=db).stdout


def test_without_the_key_a_recording_is_read_and_a_doubtful_text_is_refused(db, monkeypatch):
    with Recording.open(db) as recording:
        run("status", "--wait", db=db)
        pseudonym = as_recorded(recording)("31926819")
    monkeypatch.delenv("MEMTAP_REDACTION_KEY")
    assert json.loads(run("explain", "last", "--expected", pseudonym, "--json", db=db).stdout)["stage"] == "extraction"
    for text in ("31926819", "ada@home.example", "Lovelace"):
        refused = run("explain", "last", "--expected", text, db=db)
        assert refused.exit_code == 2
        assert "MEMTAP_REDACTION_KEY" in refused.stderr


def test_another_key_and_less_redaction_are_refused(db, monkeypatch):
    with Journal.open(db) as journal:
        assert declare(journal, ALL) is None
        with pytest.raises(InputError, match="Add --redact email,phone"):
            declare(journal, None)
        with pytest.raises(InputError, match="Add --redact-pattern member"):
            declare(journal, Redaction(ALL.detectors))
        monkeypatch.setenv("MEMTAP_REDACTION_KEY", "another key altogether")
        with pytest.raises(InputError, match="another key"):
            declare(journal, ALL)
    assert "another key" in run("explain", "last", "--expected", "31926819", db=db).stderr


def test_neither_the_key_nor_a_pattern_is_stored(db):
    assert residue(db.parent, [KEY, "Lovelace"]) == []
    assert residue(db.parent, ["member"])


def test_earlier_calls_in_the_clear_are_told_of_and_still_found(tmp_path):
    append(db := tmp_path / "memtap.db", answer("Is it 415-555-2671?", "Yes."))
    with Journal.open(db) as journal:
        assert "1 call in the clear" in declare(journal, ALL)
    assert "1 earlier call not redacted" in run("status", db=db).stdout
    assert len(json.loads(run("ops", "--grep", "415-555-2671", "--json", db=db).stdout)) == 1


def test_a_call_that_cannot_be_redacted_is_a_gap(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("memtap.recorder.redaction.patterns._TIMEOUT_SECONDS", 0.05)
    redactor = Redactor(Redaction((), {"slow": r"(a|aa)+$"}), Key(KEY))
    with Journal.open(tmp_path / "memtap.db", create=True) as journal:
        Scribe(journal, redactor.exchange).write([msgpack.encode(capture(body)) for body in (b"a" * 60 + b"!", b"b")])
        assert (journal.count(), [gap.dropped for gap in journal.gaps()]) == (1, [1])
    assert "The pattern slow" in caplog.text
    assert "aaa" not in caplog.text


def test_a_reply_with_a_value_is_not_kept_for_replay(db):
    may_keep = reply_filter(db)
    assert may_keep(json.dumps({"content": "Hello", "embedding": [0.5] * 64}).encode())
    assert not may_keep(b'{"content": "Write to ada@home.example"}')


def test_replay_and_fix_say_what_redaction_takes_from_them(tmp_path):
    agent = redacted(crowded(tmp_path))
    replayed = run("replay", "last", "--as-is", "--dry-run", "--endpoint", "http://127.0.0.1:1/v1", db=agent.db)
    assert "the model gets pseudonyms" in replayed.stderr
    assert "only hashes of the vectors" in json.dumps(agent.fix())


def test_settings_from_a_file_a_variable_and_flags(tmp_path):
    (file := tmp_path / "memtap.toml").write_text("redact = true\n[redact_patterns]\nmrn = 'MRN-\\d{7}'\n")
    settings = load_settings(config=str(file), environ={"MEMTAP_REDACT_PATTERNS": "a=x{1,2} y\r\nb=z=1"})
    assert settings.redact == ALL.detectors
    assert dict(settings.redact_patterns) == {"mrn": r"MRN-\d{7}", "a": "x{1,2} y", "b": "z=1"}
    assert settings.override(redact=("E-mails, national-id", "names")).redact == ("email", "national_id", "names")


@pytest.mark.parametrize(
    ("flags", "key", "message"),
    [
        (["--redact", "all"], "", "openssl rand -hex 32"),
        (["--redact", "all"], "short", "under 16 characters"),
        (["--redact", "faces"], KEY, "no detector 'faces'"),
        (["--redact-pattern", "Lovelace"], KEY, "needs a name"),
        (["--redact-pattern", "who=(Lovelace"], KEY, "no regular expression"),
        (["--redact-pattern", "who=(Lovelace)?"], KEY, "matches empty text"),
        (["--redact", "names"], KEY, ".[presidio]"),
    ],
)
def test_serve_refuses_before_it_writes(tmp_path, monkeypatch, flags, key, message):
    monkeypatch.setattr("memtap.recorder.redaction.names.find_spec", lambda _: None)
    monkeypatch.setenv("MEMTAP_REDACTION_KEY", key)
    monkeypatch.setenv("_MEMTAP_POLICY", "{}")
    refused = run("serve", "--port=0", "--ui-port=0", *flags, db=tmp_path / "memtap.db")
    assert (refused.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert message in refused.stderr
    assert "Lovelace" not in refused.stderr
