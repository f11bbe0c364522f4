"""Real mem0ai and Chroma, with a planted fault for each user. Each call passes one proxy, then a random sidecar.

agent -> proxy (SQLite) -> balancer -> one of three sidecars (PostgreSQL, two workers) -> backend
"""

import json
import re
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from memtap import store as stored

from tests.e2e.test_planted_faults import EXPECTED, PLOTS, Visit, answerer
from tests.fleet.processes import Balancer, eventually, running_fleet
from tests.support.agents import Agent, mem0_memory, on_chroma, openai_client
from tests.support.chroma import chroma as chroma
from tests.support.fake_openai import FakeOpenAI
from tests.support.recording import Recording

pytestmark = pytest.mark.filterwarnings("ignore:unclosed <socket:ResourceWarning")

_TIME_OR_ADDRESS = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]+Z?|127\.0\.0\.1:\d+")
_LATENCY = re.compile(r'"latency_ms": [\d.]+, ')
_ID = re.compile(r"\b[0-9a-z]{16}\b")


class Described:
    """What the commands say of a recording, without times and addresses, and with its calls numbered in order."""

    def __init__(self, recording):
        self.recording = recording
        with stored.Journal.open(recording.db) as journal:
            self._numbers = {entry.id: f"#{n}" for n, entry in enumerate(journal.entries(0, journal.last_seq()))}

    def __call__(self, *arguments):
        return self.neutral(self.recording.report(*arguments))

    def neutral(self, document):
        text = _ID.sub(
            lambda id: self._numbers.get(id[0], id[0]),
            _TIME_OR_ADDRESS.sub("_", _LATENCY.sub("", json.dumps(document))),
        )
        return json.loads(text)


@pytest.fixture(scope="module")
def day(postgres, tmp_path_factory, chroma):
    folder = tmp_path_factory.mktemp("one-graph")
    single, shared = Recording(folder, folder / "memtap.db"), Recording(folder, postgres.new_store())
    with ExitStack() as stack:
        model = stack.enter_context(FakeOpenAI(answerer=answerer))
        fleet = stack.enter_context(running_fleet(shared.db, folder, {"llm": model.url, "store": chroma}))
        balancers = {
            route: stack.enter_context(Balancer([sidecar.url(route) for sidecar in fleet.sidecars]))
            for route in ("llm", "store")
        }
        with single.proxy(**{route: balancer.url for route, balancer in balancers.items()}) as proxy:
            agent = Agent(mem0_memory(proxy.url("llm"), on_chroma(proxy.url("store"))), openai_client(proxy.url("llm")))
            visits = {plot: Visit(f"user-{number}", agent, model) for number, plot in enumerate(PLOTS)}
            for plot, visit in visits.items():
                visit.tell("I love Thai food.")
                plot(visit)
        calls = sum(len(balancer.calls) for balancer in balancers.values())
        assert min(sent for balancer in balancers.values() for sent in balancer.sent.values()) > 20
        with stored.Recording.open(shared.db) as watched:  # A query would do the workers' work for them.
            eventually(lambda: watched.graph.count_derived() == calls)
    return SimpleNamespace(single=Described(single), shared=Described(shared), visits=visits, calls=calls)


def test_the_counts_are_those_of_one_proxy(day):
    status = day.shared("status")
    assert status.pop("fleet") == {"workers": 0, "running": 0, "silent": 0}
    assert status == day.single("status")
    assert (status["exchanges"], status["gaps"]) == (day.calls, 0)


def test_the_graph_is_that_of_one_proxy(day):
    operations = day.shared("ops", "--limit", "0")
    assert len(operations) > 150
    assert operations == day.single("ops", "--limit", "0")
    edges = day.shared.neutral(sorted(day.shared.recording.edges()))
    assert len(edges) > 100
    assert edges == day.single.neutral(sorted(day.single.recording.edges()))


@pytest.mark.parametrize("plot", PLOTS, ids=lambda plot: plot.__name__)
def test_each_verdict_is_that_of_one_proxy(day, plot):
    visit = day.visits[plot]
    verdict = day.shared("explain", visit.answer, "--expected", EXPECTED)
    assert verdict["stage"] == PLOTS[plot][0]
    assert verdict == day.single("explain", visit.answer, "--expected", EXPECTED)
    assert day.shared("beliefs", "--user", visit.user) == day.single("beliefs", "--user", visit.user)


def test_a_rebuild_comes_to_the_same_graph(day):
    before = day.shared.recording.run("export", "--format", "jsonl")
    day.shared.recording.run("rebuild")
    assert day.shared.recording.run("export", "--format", "jsonl") == before
