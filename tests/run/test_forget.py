"""`forget` beside a live `memtap run` of real mem0ai, with a scripted stand-in for the model."""

import json

from tests.e2e import test_planted_faults as faults
from tests.e2e.test_planted_faults import EXPECTED, FACT, Visit
from tests.run.support import remote_mem0
from tests.run.test_mem0 import embedded
from tests.support.agents import Agent
from tests.support.fake_openai import FakeOpenAI
from tests.support.proxy import memtap
from tests.support.recording import Recording
from tests.support.residue import residue

ADDRESS = "ada.quill@example.org"
KEYS = {"MEMTAP_REDACTION_KEY": "5a" * 32}


def test_a_redacted_user_of_a_running_agent_leaves_no_trace_and_the_recorder_goes_on(tmp_path, monkeypatch):
    (kept := tmp_path / "recording").mkdir()
    recording, flags = Recording(kept), (f"--db={kept / 'memtap.db'}", "--redact=email")
    monkeypatch.setenv(*next(iter(KEYS.items())))
    words = ["Quillfeather", "Larchway", "harpsichord"]
    with FakeOpenAI(answerer=faults.answerer) as model, remote_mem0(tmp_path, model, *flags) as memory:
        memory.Memory(embedded("qdrant"))
        agent = Agent(memory, memory.llm)
        ada, bob = Visit(ADDRESS, agent, model), Visit("bob", agent, model)
        ada.tell("I live on Larchway with my sister Zelda Quillfeather.")
        bob.tell(FACT)
        ada.tell("I love my old harpsichord.")
        ada.ask()
        bob.ask()
        recording.run("status", "--wait")
        answer, before = bob.answer, recording.explain(bob.answer, EXPECTED)
        [pseudonym] = {operation["user"] for operation in recording.ops()} - {"bob", None}
        assert all(residue(kept, [word]) for word in (*words, pseudonym))

        done = memtap("forget", "--user", ADDRESS, "--json", db=recording.db, env=KEYS)

        assert (done.returncode, residue(kept, [*words, pseudonym])) == (0, []), done.stdout + done.stderr
        assert json.loads(done.stdout)["removed"]["by_kind"]["other"], "the hook's twins of the store's calls"
        bob.tell("I love Thai food.")
        bob.ask()
    assert recording.explain(bob.answer, EXPECTED)["stage"] == "none"
    recording.assert_rebuild_changes_nothing()
    assert residue(kept, [*words, pseudonym]) == []
    assert recording.explain(answer, EXPECTED) == before
