"""Agents and models that differ from the plain story, where a trial could flatter or wrong a patch."""

import itertools
import json
import math

import pytest
from memtap.attribution.fix.layout import Item, learn_layout
from memtap.attribution.fix.limits import OutOfReach
from memtap.demo.loopback import json_response
from memtap.patches import read_patch

from tests.fix.world import (
    AFTERTHOUGHT,
    DONE,
    EXTRACTING,
    FACTS,
    HARD,
    Agent,
    Model,
    bullets,
    crowded,
    fact,
    forgetful,
    question,
    reader,
)
from tests.interceptors.wire import completion

MORE_HITS = '[[search]]\nbackend = "qdrant"\nhits = 5\n'
IDLE_WORDS = '[[prompt]]\nwhen = "You answer"\nappend = "Be kind."\n'


def tried(agent, patch, *flags):
    agent.patch.write_text(patch)
    return agent.fix("--patch", agent.patch, *flags)


def test_a_threshold_on_distances_is_not_lowered_since_that_would_hide_every_hit(tmp_path):
    class Euclid(Agent):
        def search(self, user, text):
            query = self._embed(user, text)
            hits = [
                {"id": p["id"], "score": math.dist(query, p["vector"]), "payload": p["payload"]} for p in self.points
            ]
            hits = sorted((hit for hit in hits if hit["score"] <= 0.3), key=lambda hit: hit["score"])
            request = {"query": query, "limit": 10, "with_payload": True, "score_threshold": 0.3}
            self._record("POST /collections/notes/points/query", request, {"result": {"points": hits}})
            return [hit["payload"] for hit in hits]

    agent = Euclid(tmp_path)
    agent.exchanges.clear()
    agent._record("PUT /collections/notes", {"vectors": {"size": 8, "distance": "Euclid"}}, {"result": True})
    for thing in HARD:
        agent.store("ada", f"{fact(thing)} {AFTERTHOUGHT}")
        agent.store("ada", f"I called about my {thing} today.")
    for thing in HARD:
        agent.ask("ada", thing)

    report = agent.save().fix()

    assert (report["status"], report["changes"]) == ("rejected", [])
    assert "distance" in report["leads"][0]["obstacle"]
    assert tried(agent, '[[search]]\nbackend = "qdrant"\nthreshold = 0\n')["status"] == "unverified"


@pytest.mark.parametrize(("things", "status", "broken"), [(FACTS, "verified", 0), (HARD, "rejected", 2)])
def test_an_agent_that_labels_what_it_stores_loses_the_facts_that_a_patch_drops(tmp_path, things, status, broken):
    agent = Agent(tmp_path, hits=10)
    for said in (("dog", "boat", "choir"), ("street", "dentist", "cat")):
        reply = agent.chat("ada", ("system", EXTRACTING), ("user", " ".join(map(fact, said))))
        for note in json.loads(reply)["facts"]:
            agent.store("ada", f"Note: {note}")
    for thing in FACTS:
        agent.ask("ada", thing)
    extract = agent.model.extract
    agent.model.extract = lambda prompt: (
        json.dumps({"facts": [fact(t) for t in things if fact(t) in prompt]})
        if "Be kind" in prompt
        else extract(prompt)
    )

    report = tried(agent.save(), '[[prompt]]\nwhen = "Extract facts"\nappend = "Be kind."\n')

    assert (report["status"], report["held_out"]["fixed"], report["held_out"]["broken"]) == (status, 4, broken)


def test_a_new_memory_is_not_found_in_a_collection_that_the_extractor_never_writes_to(tmp_path):
    agent = Agent(tmp_path)
    page = {"id": 1, "vector": agent._embed("ada", "Opening hours are nine to five.")}
    page["payload"] = {"text": "Opening hours are nine to five.", "user_id": "ada"}
    agent._record("PUT /collections/manual/points?wait=true", {"points": [page]}, DONE)
    for thing in FACTS:
        agent.hear("ada", fact(thing))
    for thing in HARD:
        request = {"query": agent._embed("ada", question(thing)), "limit": 2, "with_payload": True}
        found = {"result": {"points": [{"id": 1, "score": 0.1, "payload": page["payload"]}]}}
        agent._record("POST /collections/manual/points/query", request, found)
        agent.ask("ada", thing, bullets([page["payload"]]))

    report = tried(agent.save(), '[[prompt]]\nwhen = "Extract facts"\nappend = "Keep every fact."\n')

    assert (report["status"], report["held_out"]["fixed"]) == ("rejected", 0)


def test_a_prompt_that_no_patch_can_pick_is_said_to_be_so(tmp_path):
    agent = Agent(tmp_path, Model(lambda prompt: "Rover."))
    for thing in HARD:
        agent.store("ada", fact(thing))
    for thing in HARD:
        asking = f"Answer from these notes.\n{bullets(agent.search('ada', question(thing)))}\n{question(thing)}"
        agent.chat("ada", ("user", "Hello there."), ("assistant", "Hello."), ("user", asking))
        agent.cases.append({"question": question(thing), "user": "ada", "expected": FACTS[thing]})

    report = agent.save().fix()

    assert "first message" in (report["leads"][0]["obstacle"] or "")


def test_the_first_hits_of_a_prompt_begin_on_a_line_of_their_own(tmp_path):
    def lines(hits):
        return "".join(f"\n- {hit['text']}" for hit in hits)

    agent = crowded(tmp_path, threshold=0.99999, layout=lines, instructions="You answer from notes.")

    tried(agent, '[[search]]\nbackend = "qdrant"\nthreshold = 0.5\n')

    assert any("notes.\n- " in prompt for prompt in agent.model.prompts)
    assert not any("notes.- " in prompt for prompt in agent.model.prompts)


def test_the_score_between_two_hits_is_not_taken_for_fixed_text():
    prompt = "- tea (0.91)\n- jam (0.72)"

    with pytest.raises(OutOfReach):
        learn_layout(prompt, [Item("tea", {}), Item("jam", {})], [2, 15])


def test_an_agent_that_was_seen_to_drop_hits_may_drop_the_added_ones(tmp_path):
    def choosy(hits):
        return bullets(hits[:1] if "called about" not in hits[0]["text"] else hits)

    report = tried(crowded(tmp_path, layout=choosy), MORE_HITS)

    assert any("left some hits out" in caveat for caveat in report["caveats"])


def test_blank_replies_are_named_are_no_evidence_and_are_not_kept(tmp_path):
    agent = crowded(tmp_path, hits=5)
    agent.model = Model(lambda prompt: reader(prompt) if "Be kind" in prompt else "")
    agent.patch.write_text(IDLE_WORDS)

    with agent.endpoint() as url:
        junk = agent.fix("--patch", agent.patch, url=url)
        agent.model.answer = reader
        again = agent.fix("--patch", agent.patch, url=url)

    assert (junk["status"], "blank" in junk["reason"]) == ("unverified", True)
    assert again["held_out"]["passed_before"] == 6


def test_a_blank_reply_to_an_unchanged_extraction_erases_no_memory(tmp_path):
    agent = forgetful(tmp_path)
    extract = agent.model.extract
    agent.model.extract = lambda prompt: extract(prompt) if "Be kind" in prompt else ""

    report = tried(agent, '[[prompt]]\nwhen = "Extract facts"\nappend = "Be kind."\n')

    assert (report["status"], report["held_out"]["fixed"]) == ("rejected", 0)
    assert any("blank" in caveat for caveat in report["caveats"])


def test_a_reply_that_asks_for_a_tool_is_neither_right_nor_wrong(tmp_path):
    agent, asks = crowded(tmp_path, hits=5), completion(None, "tool_calls")
    call = {"id": "1", "type": "function", "function": {"name": "search", "arguments": "{}"}}
    asks["choices"][0]["message"]["tool_calls"] = [call]
    agent.model.trouble = lambda prompt: "Be kind" not in prompt and json_response(asks)

    report = tried(agent, IDLE_WORDS)

    assert (report["status"], "tool" in report["reason"]) == ("unverified", True)


def test_one_answer_that_wavers_into_a_majority_verifies_nothing(tmp_path):
    agent, draws = crowded(tmp_path), itertools.cycle(["Biscuit", "Biscuit", "Rover."])
    agent.model = Model(
        lambda prompt: next(draws) if "Be kind" in prompt and "my dog called" in prompt else reader(prompt)
    )

    report = tried(agent, IDLE_WORDS, "--samples", 3)

    assert (report["held_out"]["fixed"], report["status"], read_patch(agent.patch).verified) == (1, "unverified", False)


def test_the_cost_counts_the_tokens_of_more_hits(tmp_path):
    report = tried(crowded(tmp_path), MORE_HITS.replace("5", "18"))

    assert report["cost"]["prompt_tokens"] >= 0.9 * report["spent"]["answers"]["prompt_tokens"]


def test_the_cost_names_the_calls_that_it_leaves_out_and_their_hosts(tmp_path):
    agent = forgetful(tmp_path)

    with agent.endpoint() as url, agent.endpoint() as other:
        done = agent.run("--endpoint", url, "--embedding-endpoint", other, "--proposer", "writer", "--dry-run")

    assert f"embeddings of new memories, at {other.split('/')[2]}" in done.stderr
    assert "the proposer's calls" in done.stderr


def test_a_malformed_address_is_a_clear_error_and_a_dry_run_writes_nothing(tmp_path):
    agent = crowded(tmp_path)

    with agent.endpoint() as url:
        done = agent.run("--endpoint", url, "--memory-endpoint", "http://[oops", "--dry-run")
    dry = agent.run("--dry-run", "--output", agent.patch)

    assert (done.exit_code, "--memory-endpoint" in done.stderr) == (2, True)
    assert (dry.exit_code, agent.patch.exists()) == (0, False)


def test_how_two_searches_with_a_common_hit_are_merged_is_owned_up_to_as_a_guess(tmp_path):
    class Twice(Agent):
        def search(self, user, text):
            return super().search(user, text) + super().search(
                user, f"{text} Any name or nickname that was ever given to it will do."
            )

    agent = Twice(tmp_path)
    for thing in HARD:
        for note in (f"{fact(thing)} {AFTERTHOUGHT}", f"I called about my {thing} today.", f"Fed my {thing} early."):
            agent.store("ada", note)
    for thing in HARD:
        agent.ask("ada", thing)

    report = tried(agent.save(), MORE_HITS)

    assert any("merges" in caveat for caveat in report["caveats"])


def test_marking_a_patch_keeps_its_comments(tmp_path):
    agent = crowded(tmp_path)

    for _ in range(2):
        tried(agent, agent.patch.read_text() if agent.patch.exists() else f"# Why.\n{MORE_HITS}# Five is plenty.\n")

    assert (read_patch(agent.patch).verified, read_patch(agent.patch).held_out.fixed) == (True, 4)
    assert all(comment in agent.patch.read_text() for comment in ("# Why.", "# Five is plenty."))
