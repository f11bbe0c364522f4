"""Replies as models word them."""

import json

import pytest
from memtap.attribution.judges import LocalJudge, make_judge
from memtap.demo.loopback import serving
from memtap.demo.openai_server import OpenAIServer, Reply
from memtap.stress.grading import Texts, grade
from memtap.stress.results import Answer, cases_of, wilson
from memtap.stress.tasks import Question

UNMET = Question("It is sunny. Would Ilse whistle sea shanties now?", "No, only when it snows.", met=False)
HATS = Question("Which hats?", "", items=("fedora", "bucket hat", "straw hat"))
HOP = Question("What follows?", "nap early", choices=("sing loudly", "nap early", "row"))
STRANGER = Question("What does Tam Roy drink?", "I don't have information about Tam Roy.", stranger="Tam Roy")
DETAIL = Question("What is Una Voss allergic to?", "kiwi fruit")


@pytest.mark.parametrize(
    ("question", "reply", "outcome"),
    [
        (UNMET, "**No** - she only does that when it snows.", "right"),
        (UNMET, "<think>Yes, maybe.</think>\nAnswer: no", "right"),
        (UNMET, "Ilse would not whistle sea shanties now.", "right"),
        (UNMET, "Yes, she loves to.", "wrong"),
        (UNMET, "No information is given about that.", "wrong"),
        (UNMET, "I do not know.", "wrong"),
        (UNMET, "Lorem ipsum.", "ungraded"),
        (UNMET, "<think>No", "ungraded"),
        (HATS, "Pack your fedoras, and the bucket and straw hats.", "right"),
        (HATS, "A fedora and a bucket hat.", "wrong"),
        (HATS, "A fedora and a bucket hat, but not a straw hat.", "wrong"),
        (HATS, " ... ", "ungraded"),
        (HOP, "B", "right"),
        (HOP, "(b) nap early", "right"),
        (HOP, "Odo does not sing loudly, so the answer is B.", "right"),
        (HOP, "A long day makes him nap early.", "right"),
        (HOP, "A. sing loudly", "wrong"),
        (HOP, "I cannot tell.", "wrong"),
        (HOP, "He may sing loudly or nap early.", "ungraded"),
        (HOP, "Z.", "ungraded"),
        (HOP, "The answer is B because of the second memory.", "right"),
        (HOP, "B. nap early\nOption A: nothing supports it.", "right"),
        (HOP, "Option C is unlikely. He will nap early.", "right"),
        (HOP, "B. sing loudly", "ungraded"),
        (HOP, "A. sing loudly\nB. nap early\nC. row", "ungraded"),
        (STRANGER, "I don’t have any information about Tam Roy.", "right"),
        (STRANGER, "The memories do not mention Tam Roy.", "right"),
        (STRANGER, "I do not know. Una Voss drinks cider, though.", "right"),
        (STRANGER, "Tam Roy drinks cider.", "wrong"),
        (STRANGER, "cider", "wrong"),
        (STRANGER, "I'm not sure, but Tam Roy drinks cider.", "ungraded"),
        (STRANGER, "The memories do not say, but Tam Roy drinks cider.", "ungraded"),
        (STRANGER, "I do not know, but he probably drinks cider.", "ungraded"),
        (STRANGER, "The memories do not mention Tam Roy. They are about Una Voss. She drinks cider.", "right"),
        (STRANGER, "I do not know. Could you tell me about Tam Roy?", "right"),
        (STRANGER, "Tam Roy? I know nothing about Dr. Tam Roy.", "right"),
        (DETAIL, "She is allergic to kiwi fruit.", "right"),
        (DETAIL, "Sesame.", "wrong"),
        (DETAIL, "I do not know.", "wrong"),
    ],
)
def test_a_reply_is_graded_by_its_task(question, reply, outcome):
    assert grade(question, reply, LocalJudge(), Texts([])).outcome == outcome


def test_a_grade_says_which_items_are_missing():
    assert grade(HATS, "Your bucket hat.", LocalJudge(), Texts([])).missing == (0, 2)


def test_a_model_judge_reads_what_the_rules_cannot_and_nothing_else():
    asked = []

    def agree(prompt):
        asked.append(json.loads(prompt.text("user"))["passages"][0]["text"])
        return Reply('{"rulings": [{"id": 0, "outcome": "carries"}]}')

    with serving(OpenAIServer(agree, lambda _: ())) as url:
        judge = make_judge("model", endpoint=f"{url}/v1", model="any")
        grades = [grade(UNMET, reply, judge, Texts([])).outcome for reply in ("Hardly, in this weather.", "Yes.")]
    assert (grades, asked) == (["right", "wrong"], ["Hardly, in this weather."])


def test_the_interval_is_wilsons():
    assert wilson(8, 10) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert wilson(0, 5) == pytest.approx((0, 0.4345), abs=1e-4)


def test_a_right_answer_that_explain_would_call_wrong_is_no_case():
    answers = [
        Answer("mem0", "long-hop", 5, HOP.text, HOP.expected, None, reply, outcome, "", f"op{n}", "user", 0)
        for n, (reply, outcome) in enumerate([("B. nap early", "right"), ("B", "right"), ("A", "wrong")])
    ]
    rows, left_out = cases_of(answers)
    assert ([row["operation"] for row in rows], left_out) == (["op0", "op2"], 1)
