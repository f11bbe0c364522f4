"""Inputs on which a careless reader takes quadratic or exponential time. Each would then outlast the test's timeout."""

import pytest
from memtap.interceptors import saved_by_tool
from memtap.model import Message, ModelCall, ToolCall

from .wire import chat, operation, operations, turns

MANY = 200_000
EVOLUTION = "You are an AI memory evolution agent\n"
NOTE = f"{EVOLUTION}content: tea\nkeywords: []\n"
ANSWERER = "You are a professional Q&A assistant. Extract concise answers"
SAID = "[2026-01-01] "
PROMPTS = {
    "lead-ins": ("", "you are a who " * 140, "generate"),
    "a-mem notes": ("", EVOLUTION + "content: \n" * MANY, "generate"),
    "a-mem neighbours": ("", NOTE + "memory content: " * MANY, "extract"),
    "a-mem spaces": ("", NOTE + "memory content: " + " " * 5 * MANY, "extract"),
    "simplemem windows": ("", "[Current Window Dialogues]\n" * MANY, "generate"),
    "simplemem questions": (ANSWERER, "User Question: \n" * MANY, "generate"),
    "simplemem blank lines": (ANSWERER, "User Question: " + "\n" * 5 * MANY, "generate"),
    "everos episodes": ("", ' {\n "timestamp": 2026-01-01,\n "speaker": a,\n "content": \n' * MANY, "generate"),
    "everos facts": ("", '### INPUT\n- EPISODE_TEXT: "\n' * MANY, "generate"),
    "everos headings": ("", "**TARGET USER: " + "】" * 5 * MANY, "generate"),
    "everos speakers": ("", f"**TARGET USER: 】\n{SAID}" + "(user_id:" * MANY, "extract"),
}


@pytest.mark.parametrize(("system", "prompt", "kind"), PROMPTS.values(), ids=PROMPTS)
def test_a_prompt_that_opens_a_frame_and_never_closes_it(system, prompt, kind):
    assert chat([("system", system), ("user", prompt)][0 if system else 1 :]).kind == kind


def test_a_reply_that_opens_a_code_block_and_never_closes_it():
    assert chat([("user", "Hi")], "```" + "a" * 5 * MANY).kind == "generate"


def test_a_tool_with_an_endless_name_saves_nothing():
    reply = Message("assistant", "", tool_calls=(ToolCall("", "add" * MANY, '{"text": "Likes tea"}'),))
    assert saved_by_tool(ModelCall("m", (), reply)) is None


def test_a_reply_that_is_sent_back_in_many_blocks_is_one_message():
    blocks = [{"type": "tool_use", "name": "f"}] * (MANY // 4)
    call = operation("POST /v1/messages", {"model": "m", "messages": turns(("assistant", blocks))}, {}).detail
    assert [len(message.tool_calls) for message in call.messages] == [len(blocks)]


def test_an_upsert_reads_its_filter_once():
    sent = {"points": [{"id": 1}, {"id": 2}], "update_filter": {"must": [{"key": "n", "match": {"value": 1}}]}}
    first, second = operations("PUT /collections/c/points", sent, {"result": {}})
    assert first.detail.filter is second.detail.filter is not None
