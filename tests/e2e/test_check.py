"""`check` on real clients behind the real proxy: one fault for each user, and a healthy day with none."""

import json
import os
import uuid
import warnings
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch
from urllib.parse import urlsplit

import chromadb
import pytest
from click.testing import CliRunner
from mem0 import MemoryClient
from memtap.cli.main import cli
from memtap.demo import stand_in
from memtap.demo.loopback import json_response
from memtap.demo.openai_server import Reply
from qdrant_client import QdrantClient, models

from tests.e2e.backends import recorded_agent
from tests.e2e.test_beliefs import locomo_sessions
from tests.support import agents
from tests.support.agents import Agent, answer
from tests.support.fake_mem0 import FakeMem0Platform
from tests.support.fake_openai import WIDTH, FakeOpenAI, add_everything
from tests.support.fake_qdrant import FakeQdrant
from tests.support.recording import Recording

FACTS = ("User is allergic to peanuts", "User keeps bees", "User plays the cello", "User rows on Sundays")
ALLERGY = "What am I allergic to?"


class Model(FakeOpenAI):
    window = None
    """If set, reported as the prompt's tokens, as by a server that cuts its input."""

    def respond(self, request):
        response = super().respond(request)
        if self.window and request.path.endswith("/completions"):
            body = json.loads(response.body)
            return json_response(body | {"usage": body["usage"] | {"prompt_tokens": self.window}})
        return response


class Qdrant(FakeQdrant):
    def _points(self, method, name, action, body):
        """Like the server with wait=false, it acknowledges a vector of the wrong width."""
        if method == "PUT" and any(isinstance(p["vector"], list) and len(p["vector"]) != WIDTH for p in body["points"]):
            return {"operation_id": 0, "status": "acknowledged"}
        return super()._points(method, name, action, body)


class World:
    """Every backend behind one proxy."""

    def __init__(self, proxy, model, qdrant, platform):
        self.proxy, self.model, self.qdrant, self.platform = proxy, model, qdrant, platform
        self.llm = agents.openai_client(proxy.url("llm"))
        self.agent = self.mem0(agents.on_chroma(proxy.url("chroma")))
        self.chroma = chromadb.HttpClient(host=proxy.url("chroma"), port=urlsplit(proxy.url("chroma")).port)
        self.hosted = Agent(MemoryClient(api_key=agents.MEM0_KEY, host=proxy.url("platform")), self.llm)

    def mem0(self, store):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Api key is used with an insecure connection")
            return Agent(agents.mem0_memory(self.proxy.url("llm"), store), self.llm)

    def behaving(self, **behaviour):
        return patch.dict(vars(self.model), behaviour)

    def embed(self, text, model=agents.EMBEDDING_MODEL):
        return self.llm.embeddings.create(model=model, input=text).data[0].embedding

    def collection(self, user, texts=FACTS, field="user_id"):
        collection = self.chroma.create_collection(f"notes-{uuid.uuid4().hex}", embedding_function=None)
        for number, text in enumerate(texts):
            self.put(collection, str(number), text, **{field: user})
        return collection

    def put(self, collection, id, text, **metadata):
        collection.add(ids=[id], documents=[text], embeddings=[self.embed(text)], metadatas=[metadata])

    def query(self, collection, user, text=ALLERGY, **model):
        where = {"user_id": user} if user else None
        return collection.query(query_embeddings=[self.embed(text, **model)], where=where)["documents"][0]


@contextmanager
def world(recording, chroma):
    with (
        Model() as model,
        Qdrant() as qdrant,
        FakeMem0Platform(agents.MEM0_KEY) as platform,
        recording.proxy(llm=model.url, chroma=chroma, qdrant=qdrant.url, platform=platform.url) as proxy,
    ):
        yield World(proxy, model, qdrant, platform)


def check(recording, *flags):
    result = CliRunner().invoke(cli, ["check", "--json", "--db", str(recording.db), *flags], catch_exceptions=False)
    findings = json.loads(result.stdout)
    assert result.exit_code == (1 if findings else 0)
    return findings


PLOTS = {}


def plants(rule, kind):
    """The rule that should find the plot's fault, and the kind of the guilty operation."""

    def register(plot):
        PLOTS[plot] = (rule, kind)
        return plot

    return register


@plants("M1", "extract")
def extractor_runs_out_of_tokens(w, user):
    with w.behaving(extractor=lambda _: Reply('{"memory": [{"id": "0", "text": "User ke', finish_reason="length")):
        assert w.agent.tell(user, "I keep bees.") == {"results": []}


@plants("M1", "extract")
def own_extractor_runs_out_of_tokens(w, user):
    task = {"role": "system", "content": "Extract the facts worth keeping, as a JSON list."}
    with w.behaving(answerer=lambda _: Reply('["User fences", "User bo', finish_reason="length")):
        w.llm.chat.completions.create(
            model="own",
            messages=[task, {"role": "user", "content": "I fence. I box."}],
            extra_headers={"X-Memtap-User": user},
        )


@plants("M2", "extract")
def extractor_only_thinks(w, user):
    with w.behaving(extractor=lambda _: Reply(f"<think>{stand_in.extraction_reply(['User skis'])}</think>")):
        assert w.agent.tell(user, "I ski.") == {"results": []}


@plants("M3", "extract")
def server_cuts_the_input(w, user):
    with w.behaving(window=4096, extractor=lambda _: []):
        w.agent.tell(user, "I keep bees.")


@plants("M4", "embed")
def one_embedding_fails(w, user):
    w.model.fail(lambda request: request.path.endswith("/embeddings") and b"User breeds" in request.body, status=400)
    assert len(w.agent.tell(user, "I breed geese. I keep bees.")["results"]) == 1


@plants("M5", "write")
def chroma_keeps_the_old_record(w, user):
    w.put(w.collection(user), "0", "User is learning Greek", user_id=user)


@plants("M5", "write")
def qdrant_acknowledges_the_wrong_width(w, user):
    client = QdrantClient(url=w.proxy.url("qdrant"), check_compatibility=False)
    client.create_collection("notes", models.VectorParams(size=WIDTH, distance=models.Distance.COSINE))
    point = models.PointStruct(id=1, vector=w.embed(FACTS[0])[:8], payload={"text": FACTS[0], "user_id": user})
    client.upsert("notes", [point], wait=False)


@plants("M6", "extract")
def assistants_words_become_the_users(w, user):
    turns = [{"role": "user", "content": "Any tips?"}, {"role": "assistant", "content": "Try a ketogenic diet."}]
    with w.behaving(extractor=lambda _: ["User is on a ketogenic diet"]):
        w.agent.memory.add(turns, user_id=user)


@plants("M6", "extract")
def old_extractor_copies_its_example(w, user):
    with w.behaving(extractor=lambda _: ["Name is John"]):
        w.old("add", "Hello there!", user_id=user)


@plants("M7", "extract")
def recalled_text_is_stored_again(w, user):
    w.agent.tell(user, "I keep bees.")
    question = "Which animals do I keep?"
    reply = answer(w.llm, question, w.agent.recall(user, question)).choices[0].message.content
    with w.behaving(extractor=lambda _: ["The user keeps bees"]):
        w.agent.memory.add(
            [{"role": "user", "content": question}, {"role": "assistant", "content": reply}], user_id=user
        )


@plants("M8", "write")
def old_fact_outranks_its_correction(w, user):
    w.agent.tell(user, "I live in Lisbon.")
    w.agent.tell(user, "I moved to Porto.")
    w.agent.ask(user, "Where do I live?", top_k=1)


def delete_first(existing, facts):
    return [{"id": id, "text": text, "event": "DELETE"} for text, id in existing.items()][:1]


@plants("M9", "delete")
def old_add_only_deletes(w, user):
    w.old("add", "I love pizza.", user_id=user)
    with w.behaving(decider=delete_first):
        assert [result["event"] for result in w.old("add", "I hate pizza.", user_id=user)["results"]] == ["DELETE"]


@plants("M10", "delete")
def erasing_a_user_resets_the_store(w, user):
    collection = w.collection(user)
    w.put(collection, "bystander", "User sails", user_id="bystander")
    collection.delete(where={"user_id": user})
    w.chroma.delete_collection(collection.name)


@plants("M11", "delete")
def delete_filters_on_the_wrong_field(w, user):
    collection = w.collection(user)
    collection.delete(where={"owner": user})
    assert w.query(collection, user)


@plants("M11", "delete")
def platform_keeps_a_deleted_memory(w, user):
    [added] = w.hosted.memory.add(FACTS[1], user_id=user, infer=False)["results"]
    with patch.dict(w.platform.memories):
        w.hosted.memory.delete(added["id"])
    assert w.hosted.recall(user, "Any bees?")


@plants("M12", "retrieve")
def search_has_no_filter(w, user):
    collection = w.collection("neighbour", ["User owes the bank money"])
    w.put(collection, "own", FACTS[1], user_id=user)
    answer(w.llm, "What do you know of me?", w.query(collection, None, "What do you know of me?"))


@plants("M13", "retrieve")
def filter_names_a_missing_field(w, user):
    assert not w.query(w.collection(user, field="owner"), user)


@plants("M14", "retrieve")
def embedding_model_is_swapped(w, user):
    w.query(w.collection(user), user, "Which allergies?", model="another-embedding")


@plants("M15", "retrieve")
def distance_is_taken_for_similarity(w, user):
    answer(w.llm, "Am I allergic?", w.query(w.collection(user), user, "Am I allergic?")[:1:-1])


@plants("M15", "retrieve")
def old_threshold_keeps_the_far_hits(w, user):
    w.old("add", "I speak Greek. I grow roses. I collect stamps.", user_id=user)
    hits = w.old("search", "Do I speak Greek?", user_id=user, threshold=1.0)["results"]
    assert len(hits) == 2
    answer(w.llm, "Do I speak Greek?", [hit["memory"] for hit in hits])


@plants("M16", "generate")
def hits_are_dropped(w, user):
    w.agent.tell(user, "I drive a Volvo.")
    assert w.agent.recall(user, "What do I drive?")
    answer(w.llm, "What do I drive?", [])


@plants("M17", "retrieve")
def search_comes_before_the_index(w, user):
    w.hosted.tell(user, "I live in Oslo.")
    assert not w.hosted.recall(user, "Where do I live?")
    w.platform.work()
    assert w.hosted.recall(user, "Where do I live?")


def start_old_mem0(w, mem0_1):
    mem0_1("Memory", agents.mem0_config(w.proxy.url("llm"), agents.on_chroma(w.proxy.url("chroma"))))
    w.old = mem0_1


@pytest.fixture(scope="module")
def bad_day(tmp_path_factory, chroma, mem0_1):
    recording = Recording(tmp_path_factory.mktemp("faults"))
    with world(recording, chroma) as w:
        start_old_mem0(w, mem0_1)
        for plot in PLOTS:
            plot(w, plot.__name__)
    return SimpleNamespace(recording=recording, findings=check(recording))


@pytest.mark.parametrize("plot", PLOTS, ids=lambda plot: plot.__name__)
def test_each_fault_sets_off_its_own_rule_and_no_other(bad_day, plot):
    user = "bystander" if PLOTS[plot][0] == "M10" else plot.__name__
    findings = [finding for finding in bad_day.findings if user in finding["users"]]
    guilty = [(finding["rule"], bad_day.recording.show(finding["operations"][0])["kind"]) for finding in findings]
    assert guilty == [PLOTS[plot]]


def test_every_rule_is_found_and_nothing_else(bad_day):
    assert {finding["rule"] for finding in bad_day.findings} == {f"M{number}" for number in range(1, 18)}
    assert [finding["count"] for finding in bad_day.findings] == [1] * len(PLOTS)


def chat(w, agent, user, text):
    reply = answer(w.llm, text, agent.recall(user, text)).choices[0].message.content
    agent.memory.add([{"role": "user", "content": text}, {"role": "assistant", "content": reply}], user_id=user)


def healthy_use(w, agent, user):
    for text in ("Hi!", "I like tea. I like coffee. I live in Lisbon.", "I like tea.", "What do I drink?"):
        chat(w, agent, user, text)
    agent.recall(user, "How are you today?")
    answer(w.llm, "How are you today?", [])
    w.model.fail(lambda request: b'["User keeps' in request.body, status=429, times=1)
    agent.tell(user, "I keep bees.")
    w.model.fail(lambda request: b'["User rows", "User sails"]' in request.body.replace(b'","', b'", "'), status=400)
    assert len(agent.tell(user, "I row. I sail.")["results"]) == 2
    with w.behaving(extractor=lambda _: Reply(f"Here you are: {stand_in.extraction_reply(['User knits'])} Enjoy!")):
        agent.memory.delete(agent.remember(user, "I knit."))
    city = next(id for id, text in agent.memories(user).items() if "Lisbon" in text)
    agent.memory.update(city, "User lives in Porto")
    agent.ask(user, "Where do I live?")
    agent.tell(f"{user}-friend", "I like tea.")
    agent.memory.delete_all(user_id=f"{user}-friend")
    agent.ask(f"{user}-friend", "What do I like?")


def test_a_healthy_day_has_no_findings(recording, chroma, mem0_1):
    with world(recording, chroma) as w:
        healthy_use(w, w.agent, "ana")
        on_qdrant = w.mem0(agents.on_qdrant(w.proxy.url("qdrant")))
        w.qdrant.fail(lambda request: request.method == "PUT" and request.path.endswith("/points"), times=1)
        healthy_use(w, on_qdrant, "ben")

        start_old_mem0(w, mem0_1)
        w.old("add", "I love pizza.", user_id="cy")
        with w.behaving(
            decider=lambda existing, facts: delete_first(existing, facts) + add_everything(existing, facts)
        ):
            w.old("add", "I hate pizza.", user_id="cy")
        with w.behaving(decider=lambda existing, facts: [{"id": "0", "text": facts[0], "event": "NONE"}]):
            w.old("add", "I hate pizza.", user_id="cy")
        w.old("delete_all", user_id="cy")

        chat(w, w.hosted, "di", "I live in Oslo.")
        w.platform.work()
        chat(w, w.hosted, "di", "Where do I live?")
        chat(w, w.hosted, "di", "I keep bees.")
    assert check(recording) == []


def test_custom_instructions_that_silence_the_extractor_are_drift(recording, chroma):
    with world(recording, chroma) as w:
        for number in range(25):
            w.agent.tell("ana", f"I own hive number {number}.")
        w.agent.memory.custom_instructions = "Keep only medical facts."
        with w.behaving(extractor=lambda _: []):
            for number in range(25):
                w.agent.tell("ana", f"I own boat number {number}.")
    [finding] = check(recording)
    assert (finding["rule"], finding["count"]) == ("M18", 25)
    assert finding["message"].endswith("the instructions gained “Keep only medical facts”.")


@pytest.mark.skipif(not os.environ.get("MEMTAP_LOCOMO"), reason="set MEMTAP_LOCOMO to a file like locomo10.json")
@pytest.mark.timeout(600)
def test_a_locomo_conversation_has_no_findings(recording, model, chroma):
    sample = json.loads(Path(os.environ["MEMTAP_LOCOMO"]).read_text())[0]
    with recorded_agent(recording, model, "chroma", chroma) as (agent, _):
        for session in locomo_sessions(sample):
            for turn, observations in session:
                model.extractor = lambda turns, facts=observations: facts
                agent.ask(turn["speaker"], turn["text"], top_k=5)
                agent.tell(turn["speaker"], turn["text"])
    assert check(recording) == []
