"""Patched exchanges in a journal, and what the commands, the pages and the exports make of them."""

import json

import pytest
from memtap.model import Capture
from memtap.patches import Patch, PromptChange
from memtap.proxy.patching import Patcher
from memtap.recorder.exchanges import to_exchange
from memtap.recorder.secrets import Keyring
from msgspec.structs import replace

from tests.interceptors.wire import body, completion, exchange, operation, turns
from tests.support.journalled import append
from tests.support.recording import Recording
from tests.support.web import Api, served

CHAT = "/v1/chat/completions"
QUESTION, MEMORY = "What am I allergic to?", "User is allergic to peanuts"
ADDED = "Which note fits best?\nIs it recent?\nQuestion: only the one above."
PATCH = Patch((PromptChange("Use the notes", "One. Two. Three. Four.", ADDED),))


def patched(patch, messages, reply):
    sent, mark = Patcher(patch, "<b>.toml").patched(CHAT, body({"messages": turns(*messages)}))
    return exchange(f"POST {CHAT}", sent, completion(reply), patch=mark)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    recording = Recording(tmp_path_factory.mktemp("recorded"))
    found = {"results": [{"id": "m1", "memory": MEMORY}]}
    search = exchange("POST /v3/memories/search/", {"query": QUESTION, "user_id": "ada"}, found)
    prompt = f"Use the notes.\n- {MEMORY}\n\nQuestion: {QUESTION}"
    append(recording.db, search, patched(PATCH, [("user", prompt)], "Shellfish."))
    return recording


def test_the_mark_is_on_the_changed_operation_alone_and_survives_a_rebuild(recording):
    search, answer = recording.ops()
    assert (search["patch"], answer["patch"]["name"], answer["patch"]["verified"]) == (None, "<b>.toml", False)
    assert [change["change"] for change in answer["patch"]["changes"]] == ["prompt 1"]
    assert recording.show("last")["detail"]["messages"][0]["text"].endswith(ADDED)
    assert "patched: Shellfish." in recording.run("ops")
    assert "prompt 1: put text before the instructions" in recording.run("show", "last")
    recording.assert_rebuild_changes_nothing()


def test_an_answer_whose_only_message_was_patched_is_found_by_its_question_and_explained(recording):
    verdict = recording.report("explain", "--question", QUESTION, "--expected", "peanuts")
    assert (verdict["stage"], verdict["answer"]["user"]) == ("response", "ada")


def test_the_pages_say_so_and_the_question_is_still_the_user_s(recording):
    search, answer = (one["id"] for one in recording.ops())
    with served(recording.db) as url, Api(url) as api:
        assert api.read(f"/answers/{answer}")["turn"]["question"] == QUESTION
        for page in (f"/answers/{answer}", f"/operations/{answer}"):
            assert "by <bdi>&lt;b&gt;.toml</bdi>" in api.get(page).text
        assert "Patched on its way" not in api.get(f"/operations/{search}").text


@pytest.mark.parametrize("format", ["jsonl", "graphml", "otlp", "smartcomment"])
def test_each_export_has_the_mark(recording, format):
    assert recording.ops()[1]["patch"]["digest"] in recording.run("export", "--format", format)


def test_a_call_s_purpose_is_told_from_what_its_agent_wrote():
    orders = "Extract the facts worth keeping from this conversation, one per line.\n\nUser: I keep bees."
    patch = Patch((PromptChange("Extract the facts", "One. Two. Three.", "Four. Five. Six.", {"Extract": "Jot"}),))
    sent = patched(patch, [("user", orders)], "Keeps bees")

    def read(mark):
        return operation(f"POST {CHAT}", sent.request_body, sent.response_body, patch=mark)

    assert read(None).kind == "generate"
    assert [message.text for message in read(sent.patch).detail.extraction.new] == ["I keep bees."]


def test_a_key_in_a_patch_s_text_is_not_kept_and_the_rest_is_still_told_apart():
    key = "quince-harbour-lantern"
    patch = Patch((PromptChange("Use", append=f"The key is {key}."),))
    sent = patched(patch, [("user", f"Use {key} well.")], "Fine.")
    headers = ((b"authorization", f"Bearer {key}".encode()),)
    capture = Capture("x", 1, 2, "any", sent.upstream, "POST", CHAT, headers, sent.request_body, 200, (), b"{}")

    kept = to_exchange(replace(capture, patch=sent.patch), Keyring())

    assert key not in repr(kept)
    [added] = operation(f"POST {CHAT}", kept.request_body, patch=kept.patch).detail.rewordings
    assert json.loads(kept.request_body)["messages"][0]["content"][added.at :] == added.new
