"""What goes wrong under load, with real processes."""

import itertools
import json
import re
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import httpx
import pytest
from memtap.store import Journal, Recording
from memtap.store.outbox import Outbox

from tests.fleet.processes import eventually, kill, running_fleet, running_worker
from tests.support.fake_openai import FakeOpenAI
from tests.support.postgres import PASSWORD
from tests.support.proxy import memtap, report, running_proxy

OUTAGE_SECONDS = 30


@pytest.fixture
def model():
    with FakeOpenAI() as model:
        yield model


def ask(client, sidecar, question):
    messages = [{"role": "user", "content": question}]
    reply = client.post(f"{sidecar.url('llm')}/v1/chat/completions", json={"model": "m", "messages": messages})
    assert reply.status_code == 200
    return question


@contextmanager
def under_load(sidecars):
    """Yields the questions that have been answered so far. A request that fails makes the block fail."""
    asked, numbers, is_over = [], itertools.count(), threading.Event()

    def talk(sidecar):
        with httpx.Client(verify=False, timeout=60) as client:
            while not is_over.wait(0.1):
                asked.append(ask(client, sidecar, f"Question {next(numbers)}?"))

    with ThreadPoolExecutor(len(sidecars)) as pool:
        agents = [pool.submit(talk, sidecar) for sidecar in sidecars]
        try:
            yield asked
        finally:
            is_over.set()
    for agent in agents:
        agent.result()


def questions_in(store):
    """In the journal and in the graph, each as often as it stands there."""
    with Recording.open(store) as recording:
        journal, operations = recording.journal, recording.graph.operations
        calls = (journal.get(entry.id) for entry in journal.entries(0, journal.last_seq()))
        return (
            Counter(json.loads(call.request_body)["messages"][0]["content"] for call in calls),
            Counter(operations[head.id].detail.messages[0].text for head in operations.newest()),
        )


def derived(store):
    with Recording.open(store) as recording:
        return recording.graph.count_derived()


def gaps(store):
    with Journal.open(store) as journal:
        return [(gap.reason, gap.dropped) for gap in journal.gaps()]


def test_a_killed_worker_and_a_stopped_server_lose_and_repeat_nothing(postgres, store, model, tmp_path):
    with running_fleet(store, tmp_path, {"llm": model.url}) as fleet:
        with under_load(fleet.sidecars) as asked:
            eventually(lambda: derived(store) > 30)
            kill(fleet.workers[0])
            before = len(asked)
            eventually(lambda: derived(store) > before + 30)
            with postgres.stopped("immediate"):
                before = len(asked)
                time.sleep(OUTAGE_SECONDS)
                assert len(asked) > before + 30
            before = len(asked)
            eventually(lambda: derived(store) > before)
        eventually(lambda: derived(store) >= len(asked) and not gaps(store))
        assert all("Calls wait in" in sidecar.log() and "is back" in sidecar.log() for sidecar in fleet.sidecars)

    assert questions_in(store) == (Counter(asked), Counter(asked))
    assert list(tmp_path.glob("outbox-*/*")) == []


def test_a_sidecar_starts_while_the_server_is_down_and_keeps_to_its_cap(postgres, store, model, tmp_path):
    flags, asked = [f"--outbox={tmp_path}", "--outbox-size=200kB"], []
    with postgres.stopped(), running_proxy(store, {"llm": model.url}, args=flags) as sidecar:
        with httpx.Client(verify=False) as client:
            asked += [ask(client, sidecar, f"{n} {n**3000:x}"[:5000]) for n in range(2, 152)]
            ui = f"http://127.0.0.1:{sidecar.ui_port}"
            assert client.get(f"{ui}/healthz").status_code == 200
            waiting = eventually(lambda: re.search(r'"outbox"} (\d+)', client.get(f"{ui}/metrics", timeout=60).text))
        assert sidecar.stop() == 0
        assert "The outbox is full" in sidecar.log()
        assert "memtap fleet ship" in sidecar.log()
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 220_000

    shipped = report("fleet", "ship", flags[0], db=store)["shipped"]

    status = report("status", "--wait", db=store)
    assert 0 < int(waiting[1]) <= shipped
    assert 10 < shipped == status["exchanges"] == len(asked) - status["dropped"] < len(asked)
    assert {reason for reason, _ in gaps(store)} == {"outbox_full"}
    assert list(tmp_path.iterdir()) == []


def test_the_next_sidecar_ships_what_a_killed_one_left(postgres, store, model, tmp_path):
    start = lambda: running_proxy(store, {"llm": model.url}, args=[f"--outbox={tmp_path}"])  # noqa: E731
    with httpx.Client(verify=False) as client:
        with start() as sidecar:
            asked = [ask(client, sidecar, "Before?")]
            eventually(lambda: report("status", db=store)["exchanges"])
            with postgres.stopped():
                asked.append(ask(client, sidecar, "Meanwhile?"))
                with closing(Outbox(next(tmp_path.glob("*.db")))) as outbox:
                    eventually(lambda: outbox.count_after(0) >= 3 and outbox.count_calls())
                kill(sidecar)
        with start() as sidecar:
            asked.append(ask(client, sidecar, "After?"))

    assert report("status", "--wait", db=store)["fleet"] == {"workers": 0, "running": 0, "silent": 0}
    assert questions_in(store) == (Counter(asked), Counter(asked))
    assert gaps(store) == [("unclean_stop", 0)]


def test_a_worker_applies_retention_and_another_takes_that_over(store, model, tmp_path):
    def is_pruned(question):
        with httpx.Client(verify=False) as client:
            ask(client, sidecar, question)
        return report("status", "--wait", db=store).get("removed")

    with running_worker(store, "--max-age=2s") as first:
        with Journal.open(store) as journal:
            eventually(lambda: journal.fleet.is_held("pruning"))
        with (
            running_worker(store, "--max-age=2s"),
            running_proxy(store, {"llm": model.url}, args=[f"--outbox={tmp_path}"]) as sidecar,
        ):
            kill(first)
            eventually(lambda: is_pruned("Is this kept?"))


def test_run_records_to_a_shared_store_and_shows_no_password(postgres, store, model, tmp_path):
    url = str(store).replace("//memtap@", f"//guarded:{PASSWORD}@")
    script = (
        "import os, openai; openai.OpenAI(api_key='k').chat.completions.create(model='m', messages=[]);"
        "print(os.environ)"
    )
    env = {"OPENAI_BASE_URL": f"{model.url}/v1"}

    done = memtap("run", f"--db={url}", "--", sys.executable, "-c", script, env=env, cwd=tmp_path)

    assert done.returncode == 0, done.stderr
    assert "Recorded 1 call in postgresql://guarded@" in done.stderr
    assert PASSWORD not in done.stdout + done.stderr
