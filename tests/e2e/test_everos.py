"""EverMemOS, replayed from scripts/capture/everos_capture.py: a real server and clients, a scripted stand-in model."""

import json
from pathlib import Path

import pytest
from memtap.store import Journal
from msgspec.structs import replace

from tests.interceptors.wire import completion, exchange
from tests.support.journalled import answer, timed
from tests.support.recording import Recording
from tests.support.retained import assert_survives_retention

CALLS = [json.loads(line) for line in (Path(__file__).parent / "captures/everos.jsonl").read_bytes().splitlines()]
ALLERGY, SISTER = "What am I allergic to?", "Which city do I fly to when I visit my sister?"


def replayed(call):
    sent = exchange(f"{call['method']} {call['target']}", call["request"], call["response"], status=call["status"])
    kept = {name: call[name] for name in ("id", "started_at", "ended_at", "route")}
    return replace(sent, upstream=f"http://{call['route']}.test", **kept)


def recorded(folder, exchanges):
    recording = Recording(folder)
    with Journal.open(recording.db, create=True) as journal:
        journal.append(sorted(exchanges, key=lambda sent: sent.ended_at))
    return recording


def replay(folder, *, inner=True, listing=False):
    def is_kept(call):
        if call["route"] == "model" and len(call["request"].get("messages", ())) < 2:
            return inner
        return call["route"] != "hosted" and (listing or not call["target"].endswith("/get"))

    return recorded(folder, map(replayed, filter(is_kept, CALLS)))


def explain(recording, question, expected):
    return recording.report("explain", "--question", question, "--expected", expected)


@pytest.mark.parametrize("inner", [True, False])
def test_retention_keeps_the_beliefs_and_a_flagged_answers_verdict(tmp_path, inner):
    recording = replay(tmp_path, inner=inner, listing=True)
    assert_survives_retention(recording.db, {explain(recording, ALLERGY, "peanuts")["answer"]["id"]: "peanuts"})


def test_a_fact_that_the_episode_leaves_out_is_lost_in_that_model_call(tmp_path):
    verdict = explain(replay(tmp_path), ALLERGY, "peanuts")

    assert (verdict["stage"], verdict["cause"]["kind"]) == ("extraction", "extract")
    assert verdict["cause"]["preview"] == "Alice said that her dog is called Biscuit."
    assert verdict["confidence"] >= 0.8


def test_an_episode_that_no_call_ever_returned_is_lost_in_retrieval(tmp_path):
    verdict = explain(replay(tmp_path), SISTER, "Lisbon")

    assert (verdict["stage"], verdict["cause"]["kind"]) == ("retrieval", "retrieve")
    assert verdict["cause"]["preview"].startswith(SISTER)
    assert [step["status"] for step in verdict["steps"]] == ["ok", "ok", "ok", "ok", "broken"]


def test_a_right_answer_traces_back_to_the_episode_call(tmp_path):
    recording = replay(tmp_path)
    verdict = explain(recording, "What is my dog called?", "Biscuit")
    traced = {(o["kind"], o["preview"]) for o in recording.trace(verdict["answer"]["id"])["operations"]}

    assert verdict["stage"] == "none"
    assert ("extract", "Alice said that her dog is called Biscuit.") in traced
    assert not any("Lisbon" in preview for _, preview in traced)
    assert len(recording.ops("--kind", "generate")) == 3
    assert recording.report("status")["unrecognised"] == 0
    assert recording.report("check") == []
    recording.assert_rebuild_changes_nothing()


@pytest.mark.parametrize(("listing", "prefix"), [(False, "episode-of-"), (True, "alice_ep_")])
def test_an_episode_is_one_memory_before_and_after_its_id_is_seen(tmp_path, listing, prefix):
    [memory] = [id for id, text in replay(tmp_path, listing=listing).beliefs("alice").items() if "Lisbon" in text]
    assert memory.startswith(prefix)


def test_a_fact_counts_as_stored_only_once_a_search_shows_it(tmp_path):
    recording = replay(tmp_path)
    decisions = [d for o in recording.ops("--kind", "extract") for d in recording.show(o["id"])["decisions"]]
    fates = {decision["candidate"]["text"]: decision["fate"] for decision in decisions}

    assert fates["Alice's dog is called Biscuit."] == fates["Alice owns a dog."] == "stored"
    assert fates["Alice's sister Marta lives in Lisbon."] == "unknown"


def test_the_api_alone_cannot_tell_the_two_losses_apart(tmp_path):
    recording = replay(tmp_path, inner=False)
    assert explain(recording, ALLERGY, "peanuts")["stage"] == "undetermined"
    assert explain(recording, SISTER, "Lisbon")["stage"] == "undetermined"


def test_a_listing_tells_them_apart_without_the_model_calls(tmp_path):
    recording = replay(tmp_path, inner=False, listing=True)
    dropped = explain(recording, ALLERGY, "peanuts")

    assert (dropped["stage"], dropped["cause"]["kind"]) == ("extraction", "write")
    assert any("buffers" in doubt for doubt in dropped["blind_spots"])
    assert explain(recording, SISTER, "Lisbon")["stage"] == "retrieval"


def test_every_call_of_the_hosted_clients_is_read(tmp_path):
    recording = recorded(tmp_path, [replayed(call) for call in CALLS if call["route"] == "hosted"])
    bob, cy = recording.ops("--user", "bob"), recording.ops("--user", "cy")

    assert [o["kind"] for o in bob] == ["write", "retrieve", "read", "update", "delete", "delete"]
    assert [o["kind"] for o in cy] == ["write", "retrieve", "read", "delete"]
    assert [recording.show(ops[1]["id"])["hits"][0]["written_by"] for ops in (bob, cy)] == [bob[0]["id"], cy[0]["id"]]
    assert recording.beliefs("bob", "--at", bob[3]["id"]) == {"ep1": "Bob plays the viola."}
    assert recording.beliefs("bob") == recording.beliefs("cy") == {}
    assert recording.report("status")["unrecognised"] == 0


# Orders of events that the capture lacks, built by hand in its frames

BEES, PEANUTS = "I keep bees on my roof.", "I am allergic to peanuts."


def add(user, *texts, **scope):
    messages = [{"sender_id": user, "role": "user", "content": text} for text in texts]
    request = {"session_id": f"chat-{user}", "messages": messages, **scope}
    return exchange("POST /api/v2/memory/add", request, {"request_id": "task", "data": {"status": "queued"}})


def inner(prompt, reply):
    reply = reply if isinstance(reply, str) else json.dumps(reply)
    return exchange("POST /v1/chat/completions", {"messages": [{"role": "user", "content": prompt}]}, completion(reply))


def episode(user, said, story):
    lines = ['"timestamp": 2026-03-01 12:00 UTC,', f'"speaker": {user},', f'"content": {said}']
    prompt = "\n".join([" " * 16 + "{", *(" " * 20 + line for line in lines), " " * 16 + "}"])
    return inner(prompt, {"title": "A chat", "content": story} if story else "Sorry, I cannot.")


def facts(story):
    return inner(f'### INPUT\n- EPISODE_TEXT: "{story}"\n- TIME: "noon"', {"atomic_facts": {"time": "noon"}})


def story(folder, question, *calls):
    """Each call with its start and end; then ann asks, and her search finds nothing."""
    search = exchange("POST /api/v2/memory/search", {"user_id": "ann", "query": question}, {"data": {"episodes": []}})
    calls = [*calls, (search, 90, 91), (answer(question, "I do not know."), 92, 93)]
    return recorded(folder, [timed(sent, f"x{n}", start, end) for n, (sent, start, end) in enumerate(calls)])


def blame(recording, expected):
    verdict = recording.explain("last", expected)
    return verdict["stage"], verdict["cause"] and verdict["cause"]["id"]


def test_of_two_episodes_made_inside_one_add_the_one_that_was_given_the_fact_is_blamed(tmp_path):
    recording = story(
        tmp_path,
        ALLERGY,
        (add("ann", BEES, PEANUTS), 0, 9),
        (episode("ann", BEES, "Ann keeps bees."), 1, 2),
        (facts("Ann keeps bees."), 3, 4),
        (episode("ann", PEANUTS, "Ann talked about her health."), 5, 6),
    )
    assert blame(recording, "peanuts") == ("extraction", "x3.0")
    assert list(recording.beliefs("ann").values()) == ["Ann keeps bees."]


def test_a_message_that_is_still_buffered_is_not_blamed_on_the_episode_before_it(tmp_path):
    calls = (add("ann", BEES, PEANUTS), 0, 9), (episode("ann", BEES, "Ann keeps bees."), 1, 2)
    assert blame(story(tmp_path, ALLERGY, *calls), "peanuts") == ("undetermined", None)


def test_a_retry_takes_the_blame_from_an_unusable_reply(tmp_path):
    first = (add("ann", PEANUTS), 0, 1), (episode("ann", PEANUTS, None), 2, 3)
    recording = story(tmp_path, ALLERGY, *first, (episode("ann", PEANUTS, "Ann talked about her health."), 4, 5))
    assert blame(recording, "peanuts") == ("extraction", "x2.0")


def test_two_users_who_say_the_same_keep_their_own_episodes(tmp_path):
    calls = [add("ann", BEES), add("bo", BEES), episode("ann", BEES, "Ann keeps bees."), episode("bo", BEES, "Bo too.")]
    calls += [facts("Bo too."), facts("Ann keeps bees.")]
    recording = story(tmp_path, ALLERGY, *((call, n, n + 0.5) for n, call in enumerate(calls)))
    assert [list(recording.beliefs(user).values()) for user in ("ann", "bo")] == [["Ann keeps bees."], ["Bo too."]]


def test_a_search_in_another_project_is_out_of_scope(tmp_path):
    kept = "Ann is allergic to peanuts."
    calls = (add("ann", PEANUTS, project_id="clinic"), 0, 1), (episode("ann", PEANUTS, kept), 2, 3), (facts(kept), 4, 5)
    assert blame(story(tmp_path, ALLERGY, *calls), "peanuts") == ("scope", "x3.0")


def test_a_queued_add_that_fails_is_lost_in_storage(tmp_path):
    task = exchange("GET /api/v2/tasks/task", None, {"data": {"status": "failed", "error": "out of quota"}})
    recording = story(tmp_path, ALLERGY, (add("ann", PEANUTS), 0, 1), (task, 2, 3))
    assert blame(recording, "peanuts") == ("storage", "x0.0")


def test_a_profile_edit_names_the_item_that_it_changes(tmp_path):
    prompt = (
        '**TARGET USER: ann**\n=== explicit_info ===\n[0] {"description": "Lives in Oslo"}\n=== implicit_traits ===\n\n'
        "【Chat】\n[2026-03-01T12:00:00Z] Ann(user_id:ann): I moved to Rome.\n\n【Task】"
    )
    edit = {"action": "update", "type": "explicit_info", "index": 0, "data": {"description": "Lives in Rome"}}
    shown = story(tmp_path, ALLERGY, (inner(prompt, {"operations": [edit, {"action": "none"}]}), 0, 1)).show("x0")

    [candidate] = [decision["candidate"] for decision in shown["decisions"]]
    assert (candidate["action"], candidate["target"], candidate["text"]) == ("update", "Lives in Oslo", "Lives in Rome")
    assert shown["user"] == "ann"
