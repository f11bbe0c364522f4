"""Real clients under `memtap run --patch`, with a scripted stand-in for the model."""

import json
import os
from types import SimpleNamespace

import pytest
from memtap.patches import Patch, PromptChange, SearchChange, write_patch

from tests.run.support import agent_script, on, python, remote_mem0, run
from tests.support.agents import MEM0_KEY
from tests.support.fake_mem0 import FakeMem0Platform
from tests.support.fake_openai import WIDTH, FakeOpenAI
from tests.support.old_mem0 import OLD_MEM0
from tests.support.recording import Recording

ON_FAISS = {"vector_store": {"provider": "faiss", "config": {"path": "./store", "embedding_model_dims": WIDTH}}}
# Were a search changed twice, the second change for its backend would take it from two hits to three.
PATCH = Patch(
    (PromptChange("Memory Extractor", "Keep dates.", "Keep names."), PromptChange("Never sent", max_tokens=9)),
    (
        SearchChange("chroma", 1, 3),
        SearchChange("qdrant", 1, 2),
        SearchChange("qdrant", 2, 3),
        SearchChange("mem0", 1, 2, threshold=0),
        SearchChange("mem0", 2, 3),
        SearchChange("mem0", 20, threshold=0.999),
    ),
    verified=True,
)


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    write_patch(PATCH, folder / "more.toml")
    with FakeOpenAI() as model, FakeMem0Platform(MEM0_KEY) as platform:
        platform.memories = {f"m{n}": {"id": f"m{n}", "memory": f"Likes tea {n}", "user_id": "ada"} for n in range(4)}
        agent = [*agent_script("searches"), json.dumps(ON_FAISS), platform.url]
        flags = ["--patch=more.toml", f"--route=mem0={platform.url}"]
        done = run(folder, agent, *flags, env=on(model) | {"MEM0_API_KEY": MEM0_KEY})
    assert done.returncode == 0, done.stderr
    return SimpleNamespace(got=json.loads(done.stdout.splitlines()[-1]), said=done.stderr, recording=Recording(folder))


def test_each_search_is_changed_once_and_no_other_is(day):
    changed = ["qdrant", "library", "hosted", "relayed", "async qdrant", "async library", "async hosted"]
    others = {"chroma": [3, 2], "qdrant batch": [2, 4], "own requests": [1, 4], "library by default": 0}
    assert day.got == dict.fromkeys(changed, 2) | others


def test_each_is_marked_on_the_one_operation_that_the_graph_keeps_of_it(day):
    marks = [o["patch"] and [c["change"] for c in o["patch"]["changes"]] for o in day.recording.ops("--kind=retrieve")]
    assert [mark and mark[0][-1] for mark in marks] == ["1", None, "2", "2", None, None, *"4644244"]
    day.recording.assert_rebuild_changes_nothing()


def test_mem0_s_patched_extraction_is_still_known_and_linked(day):
    [extraction] = day.recording.ops("--kind=extract")
    [write] = day.recording.ops("--kind=write", "--user=bob")
    assert extraction in day.recording.trace(write["id"])["operations"]
    assert extraction["patch"]["verified"]
    assert day.recording.show(extraction["id"])["detail"]["messages"][0]["text"].startswith("Keep dates.\n\n")


def test_the_summary_counts_each_change_and_warns_of_the_idle_ones(day):
    assert "Applying the verified patch more.toml" in day.said
    assert "prompt 1 changed 1 call, prompt 2 changed 0 calls, search 1 changed 1 call, search 2 changed 3" in day.said
    warned = [line.split()[2:4] for line in day.said.splitlines() if line.startswith("memtap: Warning:")]
    assert warned == [["prompt", "2"], ["search", "3"], ["search", "5"]]


def test_a_change_that_needed_the_hook_says_so(tmp_path):
    write_patch(Patch(searches=(SearchChange("mem0", hits=3),)), tmp_path / "more.toml")
    done = run(tmp_path, python("pass"), "--no-hook", env={"MEMTAP_PATCH": "more.toml"})
    assert "can be changed only by the hook, and --no-hook left it out" in done.stderr


@pytest.mark.skipif(not OLD_MEM0.is_dir(), reason="mem0ai 1.x is not installed; scripts/test installs it")
def test_mem0_1_has_its_limit_and_both_of_its_prompts_patched(tmp_path):
    prompts = (
        PromptChange("Personal Information Organizer", prepend="Keep dates."),
        PromptChange("smart memory manager", append="Delete nothing.", replace={"You must return your": "Give the"}),
    )
    write_patch(Patch(prompts, (SearchChange("mem0", when_hits=100, hits=1),)), tmp_path / "one.toml")
    old = {"PYTHONPATH": os.pathsep.join([os.fspath(OLD_MEM0), *filter(None, [os.getenv("PYTHONPATH")])])}
    with FakeOpenAI() as model, remote_mem0(tmp_path, model, "--patch=one.toml", env=old) as memory:
        memory.Memory(ON_FAISS)
        memory.add("I live in Paris. I have a cat.", user_id="ada")
        found = [len(memory.search("Paris cat", user_id="ada", **limit)["results"]) for limit in ({}, {"limit": 5})]

    recording = Recording(tmp_path)
    lineage = recording.trace(recording.ops("--kind=write")[0]["id"])["operations"]
    assert found == [1, 2]
    assert {o["patch"]["changes"][0]["change"] for o in lineage if o["kind"] == "extract"} == {"prompt 1", "prompt 2"}
