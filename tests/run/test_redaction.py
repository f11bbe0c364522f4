"""Real mem0ai under `memtap run --redact all`, and then a second run, with a scripted stand-in for the model."""

from memtap.demo.openai_server import Reply

from tests.run.support import on, python, remote_mem0, run
from tests.run.test_mem0 import embedded
from tests.support.agents import Agent
from tests.support.fake_openai import FakeOpenAI
from tests.support.recording import Recording
from tests.support.residue import residue

USER, ACCOUNT = "447911123456", "31926819"
FACT = f"Pays the rent from {ACCOUNT}"
EMBED = f"""
import os, urllib.request
urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/embeddings", b'{{"model": "m", "input": "Still {ACCOUNT}"}}')
"""


def test_a_value_that_only_a_question_gave_away_is_in_no_call_before_or_after_a_restart(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMTAP_REDACTION_KEY", "5a" * 32)
    monkeypatch.setenv("MEMTAP_ENCRYPTION_KEY", "6b" * 32)
    (kept := tmp_path / "recording").mkdir()
    flags = f"--db={kept / 'memtap.db'}", "--redact=all"
    with FakeOpenAI(extractor=lambda _: [FACT], answerer=lambda _: Reply("What is your account number?")) as model:
        with remote_mem0(tmp_path, model, *flags) as memory:
            memory.Memory(embedded("qdrant"))
            agent = Agent(memory, memory.llm)
            agent.ask(USER, "I want to pay the rent.")
            agent.recall(USER, f"It's {ACCOUNT}")
            agent.tell(USER, f"It's {ACCOUNT}")
        assert run(tmp_path, python(EMBED), *flags, env=on(model)).returncode == 0

    controls = ["Pays the rent from PiiBank", "Still PiiBank"]
    found = "\n".join(residue(kept, [USER, ACCOUNT, *controls]))
    assert [text for text in (USER, ACCOUNT, *controls) if repr(text) in found] == controls, found
    assert len(Recording(kept).beliefs(USER)) == 1
