"""What is exported, as JSON Lines shows it."""

import json

import pytest
from click.testing import CliRunner
from memtap.cli.main import cli
from memtap.model import Embedding, Operation, Scope, iso
from memtap.store import sweep

from tests.export.support import error_of, exported, records, run
from tests.support.traffic import HOSTED, START


def report(db, *arguments):
    return json.loads(CliRunner().invoke(cli, [*arguments, "--db", str(db), "--json"]).stdout)


def ids(db, *arguments):
    return [operation["id"] for operation in records(db, "operation", *arguments)]


def pairs(db, *arguments):
    return [(edge["from"], edge["to"]) for edge in records(db, "edge", *arguments)]


def test_an_operation_is_what_show_prints(db, story):
    operations = records(db, "operation")
    assert [o["id"] for o in operations] == [o["id"] for o in report(db, "ops", "--limit=0")][::-1]
    for operation in operations:
        shown = report(db, "show", operation["id"])
        assert operation | {"edges": shown["edges"]} == shown | {"type": "operation"}


def test_the_edges_are_those_of_every_trace_and_include_writes_to_searches(db, story):
    edges = pairs(db)
    traced = {(edge["from"], edge["to"]) for id in ids(db) for edge in report(db, "trace", id)["edges"]}
    assert sorted(edges) == sorted(traced)
    assert {(story.moved, story.search), (story.tea, story.search), (story.search, story.answer)} <= set(edges)


def test_versions_are_numbered_within_their_memory(db, story):
    first, second = (version for version in records(db, "version") if version["memory"] == "home")
    assert (first["version"], first["text"], first["written_by"]) == (1, "Lives in Porto", story.home)
    assert (second["version"], second["text"], second["written_by"]) == (2, "Lives in Lisbon", story.moved)
    assert (first["until"], second["until"]) == (second["since"], None)


def test_a_user_is_exported_with_nothing_of_another(db, story):
    assert ids(db, "--user=bob") == [o["id"] for o in report(db, "ops", "--user=bob")][::-1]
    assert [version["memory"] for version in records(db, "version", "--user=bob")] == ["cat"]
    assert b"Miso" not in exported(db, "jsonl", "--user=ada")


def test_agent_and_session_narrow_together(db, traffic):
    scopes = [Scope("ada", "chef", "monday"), Scope("ada", "chef", "friday"), Scope("ada", "coach", "monday")]
    for number, scope in enumerate(scopes):
        traffic.see(operations=[Operation(f"{number}.0", "embed", "t", START, START, Embedding("m", "x"), scope=scope)])
    assert ids(db, "--agent=chef") == ["0.0", "1.0"]
    assert ids(db, "--agent=chef", "--session=monday") == ["0.0"]


def test_since_leaves_no_dangling_edge_and_keeps_the_versions_that_were_returned(db, story):
    since = f"--since={iso(story.asked_at)}"
    embedding, search, answer = ids(db, since)
    assert pairs(db, since) == [(embedding, search), (search, answer)]
    assert [(v["memory"], v["version"]) for v in records(db, "version", since)] == [("home", 2), ("tea", 1)]


def test_an_operation_selects_its_trace(db, story):
    trace = report(db, "trace", story.answer)
    assert ids(db, "last") == [operation["id"] for operation in trace["operations"]]
    assert sorted(pairs(db, "last")) == sorted((edge["from"], edge["to"]) for edge in trace["edges"])
    assert story.tea not in ids(db, "last")


def test_a_traced_edge_is_as_sure_as_the_hit_that_reached_the_prompt(db, traffic):
    add = traffic.submit("ada", "My cat is called Miso and I play the oboe")
    traffic.stores |= {"cat": ("Cat is called Miso", "ada"), "oboe": ("Can play the oboe rather well", "ada")}
    search, answer = traffic.ask("ada", "What do I play?", "Oboe.", ["cat", "oboe"], used=["oboe"], place=HOSTED)
    cat, oboe = traffic.graph.memories.returned_by(search)
    assert (cat.written_by, oboe.written_by, cat.confidence > oboe.confidence) == (add, add, True)
    assert records(db, "edge", answer) == [{"type": "edge"} | edge for edge in report(db, "trace", answer)["edges"]]


def test_pages_join_without_a_seam(db, story, monkeypatch):
    whole = exported(db, "jsonl")
    monkeypatch.setattr(sweep, "_PAGE", 1)
    assert exported(db, "jsonl") == whole


def test_a_gap_in_the_recording_is_stated(db, traffic):
    traffic.gap()
    assert [(gap["reason"], gap["dropped"]) for gap in records(db, "gap")] == [("overflow", 3)]


def test_an_empty_selection_is_said(db, story):
    result = run(db, "jsonl", "--user=eve")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "No operation is selected" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["jsonl", "nothing"], "No operation has the id 'nothing'"),
        (["jsonl", "--since=soon"], "neither a time nor"),
        (["jsonl", "--follow"], "Only OTLP can be sent"),
        (["jsonl", "--json"], "Add --output"),
        (["jsonl", "--output="], "name is empty"),
        (["otlp", "--send", "--output=x"], "not both"),
        (["otlp", "last", "--follow"], "Leave out OP or --follow"),
        (["otlp", "--settle=1"], "need --follow"),
        (["otlp", "--batch-size=1"], "--batch-size needs"),
        (["otlp", "--follow"], "nowhere to send to"),
    ],
)
def test_bad_usage_names_its_cause(db, traffic, arguments, cause):
    assert cause in error_of(run(db, *arguments))
