"""Systems with a known defect get its signature, through the real proxy and hook."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from memtap.api import open_recording
from memtap.cli.main import cli
from memtap.demo import stand_in
from memtap.demo.loopback import serving
from memtap.demo.openai_server import OpenAIServer

from scripts.stress_defects import deaf_model, lossy_model
from tests.support.fake_qdrant import FakeQdrant

OWN = Path(__file__).with_name("own_systems.py")


@pytest.fixture(scope="module")
def lossy():
    with serving(OpenAIServer(lossy_model, stand_in.embed)) as url:
        yield [f"--memory-endpoint={url}/v1", "--memory-model=lossy", "--embedding-endpoint=stand-in", "--yes"]


@pytest.fixture(scope="module")
def planted(stress, lossy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    flags = [f"--system={OWN}:defective", f"--system={OWN}:unseen", "--endpoint=stand-in", "--rows=4", "-k4", *lossy]
    flags += ["--task=conditional-easy,coexisting,persona,long-hop", "--html=page.html", "--cases-out=cases.jsonl"]
    return folder, stress(folder, *flags, "--fail-under=90%", status=1)[0]


def failures(results, system, task=None):
    return [a for a in results["answers"] if a["system"] == system and task in (None, a["task"]) and a["failure"]]


@pytest.mark.parametrize(
    ("task", "failure", "stage", "kinds"),
    [
        ("conditional-easy", "summary", "extraction", {"summarize", "extract"}),
        ("coexisting", "storage", "update", {"update"}),
        ("persona", "storage", "not_saved", {"generate"}),
        ("long-hop", "retrieval", "retrieval", {"retrieve"}),
    ],
)
def test_a_defect_is_traced_to_its_stage_and_to_an_operation(planted, task, failure, stage, kinds):
    folder, results = planted
    # A healthy store misses a liking now and then too.
    found = [a for a in failures(results, "defective", task) if (task, a["stage"]) != ("coexisting", "retrieval")]
    assert {(answer["failure"], answer["stage"]) for answer in found} == {(failure, stage)}
    with open_recording(folder / "memtap.db") as recording:
        assert {recording.operation(answer["cause"]).kind for answer in found} <= kinds


@pytest.mark.parametrize(
    ("task", "failure"), [("conditional-easy", "summary"), ("persona", "storage"), ("long-hop", "retrieval")]
)
def test_where_the_wire_is_blind_the_listing_places_the_loss_and_no_operation_is_blamed(planted, task, failure):
    found = {(a["failure"], a["stage"], a["basis"], a["cause"]) for a in failures(planted[1], "unseen", task)}
    assert found == {(failure, "undetermined", "listing", None)}


def test_the_cases_file_gives_explain_the_same_verdicts(planted):
    folder, results = planted
    wrong = {answer["task"]: answer for answer in failures(results, "defective")}.values()
    cases = {json.loads(line)["operation"]: line for line in (folder / "cases.jsonl").read_text().splitlines()}
    rows = "\n".join(cases[answer["operation"]] for answer in wrong)
    done = CliRunner().invoke(cli, ["explain", f"--db={folder}/memtap.db", "--cases=-", "--json"], input=rows)
    assert [verdict["cause"]["id"] for verdict in json.loads(done.stdout)] == [answer["cause"] for answer in wrong]
    assert {json.loads(line)["outcome"] for line in cases.values()} == {"right", "wrong"}


def test_the_page_and_the_threshold_say_what_the_figures_are(planted):
    folder, results = planted
    page = (folder / "page.html").read_text()
    assert results["stand_in"]
    assert "test the plumbing" in page
    assert "<script" not in page
    assert "defective, k=4, long-hop: 0.0%" in results["threshold"]["missed"]
    assert all(miss in page for miss in results["threshold"]["missed"])


def test_the_real_clients_run_and_a_named_server_keeps_all_else_as_it_was(stress, lossy, tmp_path):
    with FakeQdrant() as qdrant, serving(OpenAIServer(deaf_model, stand_in.embed)) as deaf:
        qdrant.engine.create_collection("theirs", {})
        flags = [f"--system={OWN}:OwnUser", "--system=long-context,rag-chroma", f"--system=mem0={qdrant.url}"]
        flags += [f"--endpoint={deaf}/v1"]
        flags += ["--model=deaf", "--task=conditional-easy", "--rows=4", "-k4,9", *lossy]
        results, _ = stress(tmp_path, *flags, env={"OPENAI_BASE_URL": f"{deaf}/ambient"})
        touched = {request.path.split("/")[2] for request, _ in qdrant.calls if request.path.count("/") > 1}
    # Yes is right for half of the rows. For Mem0, the condition was lost before the reader could ignore it.
    found = [
        (s["system"], s["k"], s["right"], {f: n for f, n in s["signature"].items() if n}) for s in results["totals"]
    ]
    assert found == [
        *(("OwnUser", k, 2, {"reasoning": 2}) for k in (4, 9)),
        ("long-context", None, 2, {"reasoning": 2}),
        *(("rag-chroma", k, 2, {"reasoning": 2}) for k in (4, 9)),
        *(("mem0", k, 2, {"summary": 2}) for k in (4, 9)),
    ]
    assert [name[:11] for name in touched] == ["stress-mem0"]
    with open_recording(tmp_path / "memtap.db") as recording:
        assert len(recording.operations("extract")) == 4
