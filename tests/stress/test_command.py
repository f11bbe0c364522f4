"""What the command refuses, and how it takes a user's own system."""

from types import SimpleNamespace

import pytest
from memtap.cli.stress import _model
from memtap.stress.child import Call, Open, _Host, texts
from memtap.stress.plan import KEY_VARIABLE
from memtap.stress.systems import Service, choose
from memtap.stress.worker import environment

from tests.support.double import Double

TRIAL = ["--system=long-context", "--endpoint=stand-in"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--endpoint=stand-in"], "Name a system"),
        (["--system=long-context"], "Name the answering model with --endpoint"),
        (["--system=long-context", "--endpoint=URL"], "with --model NAME"),
        (["--system=rag-qdrant", "--endpoint=URL", "--model=m"], "with --embedding-model NAME"),
        (["--system=long-context", "--endpoint=URL", "--model=m"], "Add --yes"),
        (["--system=rag-qdrant=URL", "--endpoint=stand-in"], "Add --yes"),
        (["--system=evermemos", "--endpoint=stand-in"], "needs the address of its server"),
        (["--system=rag-qdrant=localhost", "--endpoint=stand-in"], "must start with http"),
        (["--system=gone.py:Mine", "--endpoint=stand-in"], "no file gone.py"),
        (["--system=long-context", "--endpoint=http://me:secret@127.0.0.1/v1"], "must hold no user"),
        ([*TRIAL, "--task=hops"], "no task called 'hops'"),
        ([*TRIAL, "-k0"], "whole numbers"),
        ([*TRIAL, "--fail-under=80"], "such as 0.8 or 80%"),
        ([*TRIAL, "--html=memtap.db"], "recording's own files"),
        ([*TRIAL, "--html=nowhere/page.html"], "does not exist"),
        ([*TRIAL, "--data=."], "holds no CSV file"),
    ],
)
def test_nothing_is_called_or_written_before_all_is_named_and_agreed(stress, flags, message, tmp_path):
    with Double() as server:
        flags = [flag.replace("URL", server.url) for flag in flags]
        _, said = stress(tmp_path, *flags, status=2, env={"OPENAI_BASE_URL": server.url})
    assert message in said
    assert "secret" not in said
    assert (server.calls, list(tmp_path.iterdir())) == ([], [])


def test_a_recording_of_the_users_own_is_not_added_to_without_a_yes(stress, tmp_path):
    (tmp_path / "memtap.db").write_bytes(b"theirs")
    _, said = stress(tmp_path, *TRIAL, "--rows=1", status=2)
    assert "will be added to the recording memtap.db" in said
    assert "Add --yes" in said
    assert [path.name for path in tmp_path.iterdir()] == ["memtap.db"]


@pytest.mark.parametrize("output", ["--html=mine.py", "--cases-out=data/hops.csv", "--html=-"])
def test_no_output_takes_the_place_of_an_input(stress, output, tmp_path):
    (tmp_path / "mine.py").touch()
    (tmp_path / "data").mkdir()
    rows = "fact_1,graded_question,ground_truth_answer,choice_a,choice_b,correct_choice\nOdo naps.,What?,nap,nap,row,a"
    (tmp_path / "data/hops.csv").write_text(rows)
    flags = ["--system=mine.py:Mine", "--endpoint=stand-in", "--data=data", "--dry-run"]
    assert "name" in stress(tmp_path, *flags, output, status=2)[1]
    stress(tmp_path, *flags, "--html=data/page.html")


def test_a_dry_run_gives_the_size_and_a_sweep_stores_once(stress, tmp_path):
    size, _ = stress(tmp_path, *TRIAL, "--system=rag-qdrant", "--task=persona", "--rows=2", "-k1,3", "--dry-run")
    assert (size["conversations_left"], size["questions_left"]) == (2 + 2, 6 + 2 * 6)
    assert list(tmp_path.iterdir()) == []


def test_the_answering_key_goes_to_no_other_host():
    reader = _model("", "https://a.test/v1/chat/completions", "m", None)
    assert (reader.endpoint, reader.key_variable) == ("https://a.test/v1", KEY_VARIABLE)
    assert _model("embedding", "https://a.test/v2", "e", reader).key_variable == KEY_VARIABLE
    assert _model("embedding", "https://b.test/v1", "e", reader).key_variable == "MEMTAP_STRESS_EMBEDDING_API_KEY"


def test_a_system_gets_no_key_and_no_address_from_the_environment(monkeypatch, tmp_path):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENROUTER_API_KEY", KEY_VARIABLE, "MEM0_TELEMETRY"):
        monkeypatch.setenv(name, "ambient")
    found = environment(choose("mine:Memory"), Service("http://127.0.0.1:1/v1", "m", "token"), "reports", tmp_path)
    assert "ambient" not in found.values()
    assert (found["OPENAI_BASE_URL"], found["MEM0_TELEMETRY"]) == ("http://127.0.0.1:1/v1", "false")


@pytest.mark.parametrize(
    "method",
    [
        "def retrieve_memories(self, query, conversation, k): return [query] * k + conversation",
        "def retrieve_memories(self, q, c, n, /): return [q] * n + c",
        "def retrieve_memories(self, query, top_k=9): return [{'memory': query}] * top_k",
        "def retrieve_memories(self, query, k=9, conversation=None): return [query] * k",
        "async def retrieve_memories(self, query, conversation, *, k): return {'results': [query] * k}",
        "def retrieve_memories(self, query, threshold=0.5): return [query] * 2 * (threshold < 1)",
        "def retrieve_memories(self, query, user_id=None, n_results=9): return [query] * n_results * (not user_id)",
        "def retrieve_memories(self, question, how_many): return [question] * how_many",
        "def retrieve_memories(self, question, chat, how_many): return [question] * how_many + chat",
        "def retrieve_memories(self, query): return f'{query}\\n{query}'",
    ],
)
def test_a_class_written_for_memfail_works_as_it_is(method, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    source = f"class Mine:\n def store_conversation(self, c): ...\n def get_all_memories(self): ...\n {method}\n"
    (tmp_path / "my_memory.py").write_text(source)
    host, service = _Host(), Service("", "", "")
    opened = host.handle(Open(choose(f"{tmp_path}/my_memory.py:Mine"), "user", str(tmp_path), service, service, None))
    assert not opened.takes_setup
    assert host.handle(Call("retrieve", "Who?", 2)).memories == ("Who?", "Who?")


def test_memories_come_in_many_shapes():
    assert texts({"results": []}) == texts(None) == ()
    assert texts({"id-1": SimpleNamespace(content="a"), "id-2": {"text": "b"}}) == ("a", "b")
