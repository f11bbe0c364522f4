"""A user's own memory API, read through the mapping that the docs give."""

import json
import time

import httpx
import pytest
from click.testing import CliRunner
from memtap.cli.main import cli
from memtap.demo.loopback import json_response, serving
from memtap.store import Recording as Files

from tests.interceptors.wire import exchange, turns
from tests.support.journalled import answer, append, documented
from tests.support.recording import Recording

EXAMPLE = documented("toml")
SAID = {"user_id": "ann", "messages": turns(("user", "My sister lives in Lisbon. I am allergic to peanuts."))}
SISTER = {"content": "User's sister lives in Lisbon", "decision": "PERSISTED", "memory_id": "m1", "importance": 0.8}
ALLERGY = {"content": "User is allergic to peanuts", "decision": "rejected", "reasoning": "Trivial", "importance": 0.2}
PLAIN = """
name = "plain"
[write]
call = "POST /notes"
id = "response.id"
text = "request.text"
user = "query.owner"
[list]
call = "GET /notes"
user = "query.owner"
each = "response"
id = "item.id"
text = "item.text"
complete = true
[[delete]]
call = "POST /forget"
each = "request.ids"
id = "item"
[[delete]]
call = "DELETE /owners/{who}"
user = "path.who"
"""


def added(*candidates):
    return exchange("POST /memory/add", SAID, {"trace": {"candidates": candidates}})


def asked(question, response):
    search = exchange("POST /memory/search", {"user_id": "ann", "query": question}, response)
    return search, answer(question, "I do not know.")


@pytest.fixture
def recording(tmp_path):
    return Recording(tmp_path)


def add_mapping(recording, text=EXAMPLE, encoding="utf-8"):
    file = recording.folder / "mine.toml"
    file.write_text(text, encoding)
    return CliRunner().invoke(cli, ["mapping", "add", str(file), "--json", f"--db={recording.db}"])


def test_a_rejected_candidate_is_the_verdict_and_shows_the_apis_reasons(recording):
    append(recording.db, added(SISTER, ALLERGY), *asked("What am I allergic to?", {"results": []}))
    [fit] = json.loads(add_mapping(recording).stdout)
    verdict = recording.explain("last", "peanuts")
    decisions = recording.show(verdict["cause"]["id"])["decisions"]

    assert fit == {
        "name": "memgram",
        "calls": 2,
        "operations": {"extract": 1, "write": 1, "retrieve": 1},
        "problems": [],
    }
    assert (verdict["stage"], verdict["cause"]["backend"]) == ("extraction", "memgram")
    assert "rejected it: “Trivial”" in verdict["summary"]
    assert [(d["fate"], d["candidate"]["reasoning"], d["candidate"]["importance"]) for d in decisions] == [
        ("stored", None, 0.8),
        ("rejected", "Trivial", 0.2),
    ]
    assert "Trivial" in recording.run("show", verdict["cause"]["id"])
    recording.assert_rebuild_changes_nothing()


@pytest.mark.parametrize(
    ("change", "stage", "kind"),
    [
        (exchange("GET /health"), "retrieval", "retrieve"),
        (exchange("PUT /memory/m1", {"content": "User has a sister"}, {}), "update", "update"),
        (added(SISTER | {"content": "User has a sister", "decision": "SUPERSEDED"}), "update", "update"),
        (exchange("DELETE /memory/m1", status=204), "deletion", "delete"),
        (exchange("DELETE /memory/m1", status=500), "retrieval", "retrieve"),
    ],
)
def test_a_stored_candidate_is_followed_through_later_calls(recording, change, stage, kind):
    add_mapping(recording)
    append(recording.db, added(SISTER), change, *asked("Where does my sister live?", {"results": None}))
    verdict = recording.explain("last", "Lisbon")
    assert (verdict["stage"], verdict["cause"]["kind"]) == (stage, kind)


def test_a_kept_candidate_with_no_id_has_no_known_fate_until_a_search_returns_it(recording):
    add_mapping(recording)
    append(recording.db, added(SISTER | {"memory_id": None}))
    assert [decision["fate"] for decision in recording.show("x000")["decisions"]] == ["unknown"]

    append(recording.db, *asked("Who is in Lisbon?", {"results": [{"id": 7, "content": SISTER["content"]}]}))
    assert [(d["fate"], d["memory"]) for d in recording.show("x000")["decisions"]] == [("stored", "7")]


def test_hits_under_another_key_are_not_taken_for_an_empty_search(recording):
    append(
        recording.db, added(SISTER), added(SISTER | {"decision": "MAYBE"}), *asked("Where is my sister?", {"hits": []})
    )
    [fit] = json.loads(add_mapping(recording).stdout)

    assert fit["problems"] == [
        "write.candidates.decision finds the unlisted decision 'MAYBE' at item.decision, in 1 call",
        "search.each finds no list at response.results, in 1 call",
    ]
    assert recording.explain("last", "Lisbon")["stage"] == "undetermined"


def test_plain_writes_listings_and_deletes(recording):
    assert add_mapping(recording, PLAIN, "utf-16").exit_code == 0
    append(recording.db, *(exchange("POST /notes?owner=ann", {"text": f"Note {n}"}, {"id": n}) for n in (1, 2, 3)))
    append(recording.db, exchange("POST /forget", {"ids": [1]}, {}))
    assert recording.beliefs("ann") == {"2": "Note 2", "3": "Note 3"}

    append(recording.db, exchange("GET /notes?owner=ann", None, [{"id": 3, "text": "Note 3"}]))
    assert recording.beliefs("ann") == {"3": "Note 3"}

    append(recording.db, exchange("DELETE /owners/ann"))
    assert recording.beliefs("ann") == {}


def test_a_mapping_for_one_route_leaves_the_others_alone(recording):
    add_mapping(recording, f'route = "memory"\n{EXAMPLE}')
    append(recording.db, added(SISTER))
    assert recording.ops() == []


def test_the_graph_follows_the_saved_copy_and_not_the_users_file(recording):
    append(recording.db, added(SISTER))
    add_mapping(recording)
    recording.db.with_name("mine.toml").unlink()
    recording.run("rebuild")
    assert list(recording.beliefs("ann")) == ["m1"]

    saved = recording.db.with_name("memtap.db.mappings") / "memgram.toml"
    saved.write_text(EXAMPLE.replace("item.memory_id", "item.decision"))
    assert list(recording.beliefs("ann")) == ["PERSISTED"]

    saved.write_text("name = 3")
    assert recording.ops() == []
    assert "name: this needs some text" in recording.run("mapping", "list")

    recording.run("mapping", "remove", "memgram")
    assert recording.report("mapping", "list") == []


def test_a_running_proxy_takes_up_a_new_mapping(recording):
    def backends_once_derived(count):
        """Reads the graph without deriving, so that only the proxy's own deriver can have done it."""
        with Files.open(recording.db) as files:
            while files.graph.derived_up_to < count:
                time.sleep(0.05)
            return [operation.backend for operation in files.graph.operations.newest(kinds=["extract"])]

    api = serving(lambda _: json_response({"trace": {"candidates": [ALLERGY]}}))
    with api as url, recording.proxy(memory=url) as proxy:
        httpx.post(f"{proxy.url('memory')}/memory/add", json=SAID)
        assert backends_once_derived(1) == []
        add_mapping(recording)
        httpx.post(f"{proxy.url('memory')}/memory/add", json=SAID)
        assert backends_once_derived(2) == ["memgram", "memgram"]


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ('name = "memgram"', "", "name is missing"),
        ('"memgram"', '"../up"', "name: '../up' will not do"),
        ('"memgram"', "“memgram”", "not valid TOML"),
        ("name =", "name\xa0=", "no-break spaces"),
        ("name =", "```toml\nname =", "Remove the ``` lines"),
        ("[[search]]", "[[serach]]", "serach: there is no such key. Did you mean 'search'?"),
        ("score =", "scores =", "search.scores: there is no such key"),
        ('query = "request.query"', "", "search.query is missing"),
        ('"request.query"', '"$.query"', "search.query: '$.query' is not a field"),
        ('"request.query"', '"item.query"', "search.query: this is read once a call"),
        ('"request.limit"', "10", "search.limit: this needs some text"),
        ("POST /memory/search", "https://api.test/search", "search.call: 'https://api.test/search' is not a method"),
        ("PUT /memory/{id}", "PUT /memory/:id", "update.call"),
        ("PUT /memory/{id}", "PUT /memory/{key}", "update.id: 'path.id' names no part"),
        ('"request.content"', '"item.content"', "update.text: item stands for an element of update.each"),
        ('messages = "request.messages"', "", "write.messages is missing"),
        ('stored = ["PERSISTED"]', "", "write.candidates.stored is missing"),
        ('["REJECTED"]', '["persisted"]', "write.candidates.rejected: 'persisted' is under stored too"),
        ("[[delete]]", '[[delete]]\ncall = "POST /wipe"\n[[delete]]', "delete[1].id is missing"),
    ],
)
def test_a_bad_mapping_is_refused_by_its_key_and_changes_nothing(recording, right, wrong, complaint):
    result = add_mapping(recording, EXAMPLE.replace(right, wrong))
    assert result.exit_code == 2
    assert complaint in result.stderr
    assert not recording.db.exists()
