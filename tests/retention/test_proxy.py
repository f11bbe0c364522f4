"""Retention, sampling, chosen kinds and periodic checks in a proxy that is running."""

import json
import time

import httpx
from memtap.recorder.retention.sampling import is_sampled

from tests.support.agents import openai_client
from tests.support.fake_openai import FakeOpenAI
from tests.support.fake_qdrant import FakeQdrant
from tests.support.proxy import TIMEOUT, running_proxy
from tests.support.recording import Recording
from tests.support.residue import residue


def ask(proxy, user, question, instructions="Answer.", **options):
    messages = [{"role": "system", "content": instructions}, {"role": "user", "content": question}]
    with openai_client(proxy.url("llm")) as client:
        create = client.chat.completions.create
        return create(model="stand-in", messages=messages, extra_headers={"X-Memtap-User": user}, **options).id


def await_log(proxy, text, times=1):
    deadline = time.monotonic() + TIMEOUT
    while proxy.log().count(text) < times:
        assert time.monotonic() < deadline, proxy.log()
        time.sleep(0.05)


def test_the_window_rolls_on_by_itself(tmp_path):
    recording = Recording(tmp_path)
    with (
        FakeOpenAI() as model,
        running_proxy(recording.db, {"llm": model.url}, env={"MEMTAP_MAX_AGE": "1s"}) as proxy,
    ):
        for count, place in enumerate(("Munkholmen", "Timbuktu"), 1):
            ask(proxy, "ada", f"Is the ferry to {place} running?")
            await_log(proxy, "Retention removed 1 call", count)
    status = recording.report("status")
    assert (status["exchanges"], status["removed"], status["dropped"]) == (0, 2, 0)
    assert residue(tmp_path, ["Munkholmen", "Timbuktu"]) == []


def test_staging_logs_findings_without_users_words_and_leaves_its_sample_when_it_stops(tmp_path):
    recording, users = Recording(tmp_path), [f"visitor-{n}x" for n in range(6)]
    flags = ["--mode=staging", "--sample=50%", "--check-every=1s", "--grace=100"]
    with FakeOpenAI() as model, running_proxy(recording.db, {"llm": model.url}, args=flags) as proxy:
        for user in users:
            ask(proxy, user, f"My badge says {user}.")
        instructions = 'Extract facts about the user from the conversation. Reply in JSON: {"facts": ["..."]}'
        ask(proxy, users[0], "I live in Trondheim.", instructions, max_tokens=1)
        await_log(proxy, "check found M")
        assert not any(text in proxy.log() for text in ("Trondheim", *users))
    chosen = {user for user in users if is_sampled(user, 0.5)}
    assert {operation["user"] for operation in recording.ops()} == chosen != set(users)
    assert residue(tmp_path, set(users) - chosen) == []


def test_other_kinds_never_reach_the_disk_and_a_verdict_that_needs_them_cannot_tell(tmp_path):
    recording = Recording(tmp_path)
    with (
        FakeOpenAI() as model,
        FakeQdrant() as store,
        running_proxy(recording.db, {"llm": model.url, "db": store.url}, args=["--kinds=generate"]) as proxy,
    ):
        collection = f"{proxy.url('db')}/collections/notes"
        httpx.put(collection, json={"vectors": {"size": 2, "distance": "Cosine"}}).raise_for_status()
        point = {"id": 1, "vector": [0.5, 0.5], "payload": {"data": "User has pityriasis", "user_id": "ada"}}
        httpx.put(f"{collection}/points", json={"points": [point]}).raise_for_status()
        httpx.post(f"{proxy.url('db')}/unknown?city=Timbuktu", content=json.dumps({"city": "Munkholmen"}))
        answer = ask(proxy, "ada", "What is my rash called?")
    assert [operation["kind"] for operation in recording.ops()] == ["generate"]
    assert residue(tmp_path, ["pityriasis", "Timbuktu", "Munkholmen"]) == []
    verdict = recording.explain(answer, "pityriasis")
    assert verdict["stage"] == "undetermined"
    assert [spot["name"] for spot in recording.report("doctor")["blind_spots"]] == ["unrecognised", "narrowed"]
