"""One store of one system, in this process: what must never be scored, mixed or dropped."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event
from types import SimpleNamespace

import httpx
import pytest
from memtap.attribution import transport
from memtap.attribution.judges import LocalJudge
from memtap.demo.loopback import Request, Response, serving
from memtap.errors import InputError
from memtap.stress import stand_in
from memtap.stress.child import Open, _Host
from memtap.stress.gate import LISTENER, Gate, Outage
from memtap.stress.ledger import Ledger
from memtap.stress.plan import Model, Plan
from memtap.stress.results import results
from memtap.stress.run import _Lane, work_left
from memtap.stress.systems import Choice, Service, rag
from memtap.stress.tasks import Group, Question
from memtap.stress.tracing import _Listing
from memtap.stress.worker import SystemFailure

SAID = "Una Voss is allergic to kiwi fruit."
ALLERGY = Question("What is Una Voss allergic to?", "kiwi fruit", (SAID,))
GROUP = Group("persona", 1, (SAID,), (ALLERGY,))
NOTHING_RECORDED = SimpleNamespace(operations=SimpleNamespace(recent=lambda *_, **__: []))


class Notes:
    def __init__(self, setup):
        self.setup, self.notes = setup, []

    def store_conversation(self, conversation):
        self.notes.append(conversation[0]["content"])

    def retrieve_memories(self, query, conversation, k):
        return self.notes

    def get_all_memories(self):
        return self.notes


class ListsNothing(Notes):
    def get_all_memories(self):
        return []


class ReturnsNothing(Notes):
    def retrieve_memories(self, query, conversation, k):
        pass


class ThinksToSearch(Notes):
    def retrieve_memories(self, query, conversation, k):
        self.setup.chat([{"role": "user", "content": query}])
        self.setup.embed([query])
        return self.notes


class InProcess(_Lane):
    host = None

    def _ask(self, request):
        self.host = self.host or _Host()
        return self.host.handle(request)


def models(request):
    """The stand-in, on each of the proxy's routes."""
    path = "/v1/" + request.path.split("/", 2)[2]
    return stand_in.server()(Request(request.method, path, {}, request.headers, request.body))


def plan_of(*kinds, ks=(1,), reader="a", memory="m", embedder="e"):
    systems = tuple(Choice(kind.__name__, __name__, kind.__name__) for kind in kinds)
    return Plan(systems, (GROUP,), ks, *(Model("http://models.test/v1", name) for name in (reader, memory, embedder)))


def gate_to(url):
    plan = plan_of(Notes)
    return closing(Gate(url, plan.models | {LISTENER: plan.reader}, 5, lambda _: None))


@pytest.fixture
def play(tmp_path):
    (tmp_path / "memtap.db").touch()

    def play(plan, restart=False):
        ledger, dropped = Ledger(tmp_path / "memtap.db"), [system.name for system in plan.systems] * restart
        with gate_to(url) as gate, ledger.held(plan.settings(), restart=dropped):
            for system in plan.systems:
                with closing(InProcess(plan, ledger, system, gate, "", lambda _: None, lambda _: None)) as lane:
                    lane.play(GROUP)
            return ledger, results(plan, ledger, NOTHING_RECORDED, LocalJudge())

    with serving(models) as url:
        yield play


def test_a_system_that_lists_nothing_is_not_asked_again_with_an_empty_store(play):
    play(plan_of(ListsNothing))
    _, found = play(plan_of(ListsNothing, ks=(1, 2)))
    assert [answer.outcome for answer in found.answers] == ["right", "right"]


def test_a_listing_that_is_empty_though_a_search_finds_something_blames_nothing():
    other = "Tam Roy drinks cider."
    assert _Listing([SAID, other], [], [other], LocalJudge()).trace(ALLERGY, [SAID]) is None
    assert _Listing([SAID, other], [other], [other], LocalJudge()).trace(ALLERGY, [SAID]).failure == "storage"


def test_the_reader_is_not_blamed_if_no_memory_has_the_right_options_words():
    said = "Ulises cannot iron a shirt without then wanting to dust the piano."
    question = Question(
        "Ulises irons a shirt. What next?", "dust the piano", (said,), choices=("dust the piano", "row")
    )
    cut = said.removesuffix("piano.")
    assert _Listing([said], [cut], [cut], LocalJudge()).trace(question, [said]) is None
    assert _Listing([said], [said], [said], LocalJudge()).trace(question, [said]).failure == "reasoning"


def test_a_server_is_not_named_for_a_class_that_cannot_be_told_of_it():
    service = Service("", "", "")
    with pytest.raises(InputError, match=r"setup\.target"):
        _Host().handle(Open(Choice("Counter", "collections", "Counter"), "u", "", service, service, "http://door"))


def test_a_search_that_never_returns_anything_is_pointed_out(play):
    _, found = play(plan_of(Notes, ReturnsNothing))
    assert [note.split()[0] for note in found.notes if "retrieve_memories" in note] == ["ReturnsNothing"]


def test_an_answer_that_the_recording_lacks_is_traced_again_next_time(play):
    ledger, found = play(plan_of(ReturnsNothing))
    assert (found.answers[0].failure, ledger.traces) == ("undetermined", {})


@pytest.mark.parametrize(("change", "part"), [({"memory": "other"}, "memory"), ({"embedder": "other"}, "embedding")])
def test_a_model_that_only_searches_used_cannot_be_changed_either(play, change, part):
    play(plan_of(Notes))
    play(plan_of(Notes, ThinksToSearch, **change))
    with pytest.raises(InputError, match=f"the {part} model was other"):
        play(plan_of(ThinksToSearch))


def test_a_restart_drops_only_the_systems_that_are_named(play):
    both = plan_of(Notes, ListsNothing)
    ledger, _ = play(both)
    before = {folder.name for folder in (ledger.folder / "stores").iterdir()}
    with pytest.raises(InputError, match="a run of ListsNothing in which the answering model was a"):
        play(plan_of(Notes, reader="other"), restart=True)
    assert work_left(both, Ledger(ledger.db)).questions == 0

    play(plan_of(Notes), restart=True)
    assert work_left(both, Ledger(ledger.db)).questions == 0
    after = {folder.name for folder in (ledger.folder / "stores").iterdir()}
    assert [name.split("-")[1] for name in before & after] == ["listsnothing"]
    assert play(plan_of(Notes, ListsNothing, reader="other"), restart=True)[1].complete


def embed(url, key, text):
    body, headers = {"model": "e", "input": [text]}, {"authorization": f"Bearer {key}"}
    return httpx.post(f"{url}/embeddings", json=body, headers=headers, trust_env=False, verify=False).status_code


def test_a_call_that_succeeds_beside_one_that_failed_does_not_hide_the_outage(monkeypatch):
    monkeypatch.setattr(transport, "pause", lambda _: None)
    arrived, failed = Event(), Event()

    def endpoint(request):
        if json.loads(request.body)["input"] == ["limited"]:
            return Response(b"", 429)
        arrived.set()
        failed.wait()
        return models(request)

    def both(door, key):
        slow = pool.submit(embed, door, key, "slow")
        arrived.wait()
        limited = embed(door, key, "limited")
        failed.set()
        assert (limited, slow.result()) == (429, 200)

    with serving(endpoint) as url, gate_to(url) as gate, gate.doors(None) as (door, _), ThreadPoolExecutor(1) as pool:
        both(door, gate.key)
        with pytest.raises(Outage, match="429"), gate.watching("Mine"):
            pass


@pytest.mark.parametrize(("key", "raised"), [(None, Outage), ("its own", SystemFailure)])
def test_a_failure_in_a_systems_background_is_raised_at_its_next_call(key, raised):
    with serving(lambda _: Response(b"", 403)) as url, gate_to(url) as gate, gate.doors(None) as (door, _):
        embed(door, key or gate.key, "between two calls")
        with pytest.raises(raised), gate.watching("Mine"):
            pass
        with gate.watching("Mine"):  # The next system is not blamed for it.
            pass


def test_a_servers_key_with_a_line_end_works_and_one_that_is_no_header_is_not_quoted(monkeypatch):
    monkeypatch.setenv("QDRANT_API_KEY", "secret\r\n")
    assert rag.server_key("QDRANT_API_KEY") == "secret"
    monkeypatch.setenv("QDRANT_API_KEY", "secret\nsecret")
    with pytest.raises(InputError, match="QDRANT_API_KEY holds a character") as raised:
        rag.server_key("QDRANT_API_KEY")
    assert "secret" not in str(raised.value)
