"""One story for each kind of guilty operation: this traffic, then this patch."""

import ast
import json
import re

import pytest
from memtap.patches import read_patch

from tests.fix.world import (
    AFTERTHOUGHT,
    FACTS,
    HARD,
    SUMMARISING,
    Agent,
    Model,
    bullets,
    crowded,
    fact,
    forgetful,
    reader,
)


def tally(report):
    return report["status"], report["held_out"]["fixed"], report["held_out"]["broken"]


def test_a_fact_below_the_cut_gets_more_hits_and_nothing_else_changes(tmp_path):
    agent = crowded(tmp_path)
    before = agent.db.read_bytes()

    report = agent.fix()

    assert (*tally(report), report["exit"]) == ("verified", 2, 0, 0)
    patch = read_patch(agent.patch)
    [search] = patch.searches
    assert (search.backend, search.when_hits, search.hits, patch.prompts) == ("qdrant", 2, 5, ())
    assert patch.verified
    assert patch.held_out.added_tokens > 10
    assert agent.db.read_bytes() == before


LAYOUTS = {
    "bullets": bullets,
    "numbered and dated": lambda hits: "\n".join(f"{n}. [{h['day']}] {h['text']}" for n, h in enumerate(hits, 1)),
    "dated after": lambda hits: " | ".join(f"{hit['text']} ({hit['day']})" for hit in hits) + "\nBe brief.",
    "json, best last": lambda hits: json.dumps([{"day": hit["day"], "memory": hit["text"]} for hit in hits[::-1]]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_scratch_copy_sends_the_very_prompts_that_the_patched_agent_would(tmp_path, layout):
    agent = crowded(tmp_path, layout=LAYOUTS[layout])
    agent.patch.write_text('[[search]]\nbackend = "qdrant"\nhits = 4\n')
    assert agent.fix("--patch", agent.patch)["status"] == "verified"
    sent = set(agent.model.prompts)

    agent.hits = 4
    agent.model.prompts.clear()
    for thing in HARD:
        agent.ask("ada", thing)

    assert len(agent.model.prompts) == 4
    assert sent >= set(agent.model.prompts)


def test_a_threshold_that_hides_the_fact_is_lowered(tmp_path):
    agent = crowded(tmp_path, hits=10, threshold=0.9)

    report = agent.fix()

    assert tally(report) == ("verified", 2, 0)
    [search] = read_patch(agent.patch).searches
    assert (search.hits, search.threshold) == (None, 0.8)


def test_an_agent_with_one_hit_is_repaired_and_the_guess_at_its_layout_is_owned_up_to(tmp_path):
    report = crowded(tmp_path, hits=1).fix()

    assert tally(report) == ("verified", 2, 0)
    assert "how the agent lists more is a guess" in report["caveats"][0]


def test_an_extractor_that_drops_facts_is_told_to_keep_them(tmp_path):
    agent = forgetful(tmp_path)

    report = agent.fix()

    assert tally(report) == ("verified", 2, 0)
    [change] = read_patch(agent.patch).prompts
    assert change.when.startswith("Extract facts about the user")
    assert "every fact" in change.append


def test_an_extraction_that_is_cut_off_gets_a_larger_cap(tmp_path):
    def wordy(prompt):
        said = prompt.splitlines()[-1]
        return json.dumps({"reasoning": "Hm. " * 30 * any(thing in said for thing in HARD), "facts": [said]})

    agent = forgetful(tmp_path, Model(extract=wordy), max_tokens=20)

    assert tally(agent.fix()) == ("verified", 2, 0)
    assert [(change.max_tokens, change.append) for change in read_patch(agent.patch).prompts] == [(1024, None)]


def test_a_rolling_summary_is_made_again_link_by_link(tmp_path):
    agent, summary = Agent(tmp_path), ""
    for thing in reversed(FACTS):
        chat = f"{summary}\nuser: {fact(thing)}\nassistant: Noted."
        summary = agent.chat("ada", ("system", SUMMARISING), ("user", chat))
    for thing in FACTS:
        agent.ask("ada", thing, summary)

    assert tally(agent.save().fix()) == ("verified", 2, 0)
    assert [change.when for change in read_patch(agent.patch).prompts] == [SUMMARISING]


def test_a_later_round_mends_the_answer_that_an_earlier_one_supplied(tmp_path):
    def shy(prompt):
        return reader(prompt) if "is true" in prompt or "my dog called" not in prompt else "I don't know."

    agent = Agent(tmp_path, Model(shy))
    for user in ("ada", "bo", "cy", "di"):
        for thing in ("dog", "boat"):
            agent.store(user, f"{fact(thing)} {AFTERTHOUGHT}")
            agent.store(user, f"I called about my {thing} today.")
            agent.store(user, f"I called about my {thing} again.")
            agent.ask(user, thing)

    report = agent.save().fix()

    assert tally(report) == ("verified", 4, 0)
    kept = [(attempt["round"], attempt["lead"]) for attempt in report["attempts"] if attempt["fate"] == "kept"]
    assert kept == [(1, "The search in qdrant for 2 hits"), (2, "The answer prompt")]


def test_a_proposer_sees_only_tuning_cases_and_its_instruction_is_tried(tmp_path):
    def answer(prompt):
        if "You improve one prompt" in prompt:
            return '```json\n{"instruction": "Names matter."}\n```'
        return reader(prompt) if "Names matter" in prompt or "Soot" in reader(prompt) else "Rover."

    agent = crowded(tmp_path, Model(answer), hits=20)

    report = agent.fix("--proposer", "writer")

    assert report["status"] == "verified"
    assert [change.append for change in read_patch(agent.patch).prompts] == ["Names matter."]
    asked = json.loads(next(prompt for prompt in agent.model.prompts if "You improve" in prompt).splitlines()[-1])
    shown = {failure["question"] for failure in asked["failures"]}
    assert shown
    assert not shown & {answer["question"] for answer in report["held_out"]["answers"]}


@pytest.mark.parametrize(
    ("settings", "obstacle"),
    [
        ({"hits": 10, "layout": lambda hits: bullets(hits[:2])}, "the prompt takes only the top of the hits"),
        ({"hits": 10, "layout": lambda hits: bullets(hits[4:7])}, "the agent's own code leaves the fact out"),
    ],
)
def test_a_fault_in_the_agents_own_code_gets_advice_and_no_patch(tmp_path, settings, obstacle):
    agent = crowded(tmp_path, ask=HARD, **settings)

    report = agent.fix()

    assert (report["status"], report["exit"], agent.patch.exists()) == ("rejected", 1, False)
    assert obstacle in report["leads"][0]["obstacle"]


def test_a_layout_that_cannot_be_repeated_leaves_the_patch_unverified(tmp_path):
    def tagged(hits):
        return "\n".join(f"{'#' * (n + 1)} {hit['text']}" for n, hit in enumerate(hits))

    agent = crowded(tmp_path, hits=3, layout=tagged)

    report = agent.fix()

    assert (report["status"], report["held_out"], read_patch(agent.patch).verified) == ("unverified", None, False)
    assert "in a way that memtap cannot repeat" in report["reason"]


def test_an_update_call_that_deletes_what_still_holds_is_told_not_to(tmp_path):
    def decide(prompt):
        existing, [new] = map(ast.literal_eval, re.findall(r"```\n(.*)\n```", prompt))
        careless = "keep both" not in prompt
        gone = [{**old, "event": "DELETE"} for old in existing if careless and old["text"] in map(fact, HARD)]
        return json.dumps({"memory": [*gone, {"id": "9", "text": new, "event": "ADD"}]})

    agent = Agent(tmp_path, Model(lambda prompt: decide(prompt) if "retrieved facts" in prompt else reader(prompt)))
    for thing in FACTS:
        agent.add_as_mem0_1("ada", fact(thing))
    for thing in FACTS:
        agent.ask("ada", thing)

    report = agent.save().fix()

    assert (*tally(report), report["leads"][0]["label"]) == ("verified", 2, 0, "The update prompt")
    assert [change.when for change in read_patch(agent.patch).prompts] == ["You are a smart memory manager."]
