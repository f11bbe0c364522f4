from itertools import cycle

import pytest
from memtap.demo.openai_server import Reply

from .story import BERLIN, CAT, NO_IDEA, PARIS, TEA, WHERE, bullets, reader


def test_a_lost_fact_is_put_back_in_its_own_words_beside_a_control(missed):
    assert missed.outcome() == ("retrieval", "confirmed", "rescued")
    control, changed, alone = (missed.changed("--expected", "Berlin", arm=arm) for arm in range(3))
    assert control == [bullets([TEA, CAT]), WHERE]
    assert changed == [bullets([BERLIN, TEA, CAT]), WHERE]
    assert alone == [bullets([BERLIN]), WHERE]
    assert len(missed.models.calls) == 3


def distracted(prompt):
    return NO_IDEA if "tea" in prompt.text() else reader(prompt)


@pytest.mark.parametrize(
    ("model", "outcome", "ground"),
    [
        (distracted, "refuted", "not_rescued"),
        (lambda _: NO_IDEA, "inconclusive", "model_unable"),
        (lambda prompt: reader(prompt) if "tea" in prompt.text() else NO_IDEA, "inconclusive", "model_unable"),
        (lambda _: "You live in Berlin.", "inconclusive", "not_reproduced"),
        (lambda prompt: reader(prompt) if "Berlin" in prompt.text() else "", "inconclusive", "judge_unsure"),
        (lambda prompt: "" if "Berlin" in prompt.text() else NO_IDEA, "inconclusive", "judge_unsure"),
    ],
)
def test_what_the_model_does_decides(missed, model, outcome, ground):
    missed.models.answerer = model
    assert missed.outcome() == ("retrieval", outcome, ground)


@pytest.mark.parametrize(("slips", "ground"), [(1, "rescued"), (2, "mixed")])
def test_a_model_that_varies_is_asked_five_times_and_four_settle_it(story, slips, ground):
    story.store(home=BERLIN, drink=TEA)
    story.ask(NO_IDEA, "drink", temperature=0.7)
    slipping = cycle([True] * slips + [False] * (5 - slips))
    story.models.answerer = lambda prompt: NO_IDEA if next(slipping) else reader(prompt)
    assert story.outcome("--expected", "Berlin", "--jobs", "1")[2] == ground
    assert len(story.models.calls) == 15


def test_the_expected_answer_never_stands_in_for_a_fact_that_nobody_gave(story):
    story.store(drink=TEA)
    story.ask(NO_IDEA, "drink")
    assert story.outcome("--expected", "Berlin", "--evidence", BERLIN)[1:] == ("inconclusive", "untestable")
    [(control, _)] = story.models.calls
    assert b"Berlin" not in control.body


def test_a_stale_memory_gives_way_to_the_newer_one(story):
    story.store(old=PARIS, drink=TEA, new=BERLIN)
    story.ask("You live in Paris.", "old", "drink")
    assert story.outcome() == ("stale", "confirmed", "rescued")
    assert story.changed("--expected", "Berlin", arm=1)[0] == bullets([BERLIN, TEA])


def test_every_memory_of_another_user_goes_and_the_users_own_stays_once(story):
    story.store(home=BERLIN)
    story.store("bob", his=PARIS, pet=CAT)
    story.ask("You live in Paris.", "his", "pet", "home")
    assert story.outcome() == ("scope", "confirmed", "rescued")
    assert story.changed("--expected", "Berlin", arm=1)[0] == bullets([BERLIN])


@pytest.mark.parametrize(
    ("model", "conclusion"),
    [(distracted, ("confirmed", "fact_suffices")), (lambda _: NO_IDEA, ("inconclusive", "model_unable"))],
)
def test_the_model_is_at_fault_only_if_it_can_answer_from_the_prompts_copy(story, model, conclusion):
    story.store(home=BERLIN, drink=TEA)
    story.ask(NO_IDEA, "drink", "home")
    story.models.answerer = model
    assert story.outcome() == ("response", *conclusion)


def test_the_model_is_cleared_if_only_the_users_own_words_let_it_answer(story):
    story.chat([("user", BERLIN)], "Noted.")
    story.store(home="User resides in Berlin")
    story.ask(NO_IDEA, "home")
    assert story.outcome() == ("response", "refuted", "copy_lacking")


def test_a_reply_that_was_cut_off_gets_more_room(story):
    story.store(home=BERLIN)
    story.ask("You live", "home", finish="length", max_tokens=2)

    def capped(prompt):
        return reader(prompt) if story.models.calls else Reply("You live", finish_reason="length")

    story.models.answerer = capped
    assert story.outcome("--expected", "Berlin", "--jobs", "1") == ("response", "confirmed", "rescued")
    assert b"256" in story.models.calls[1][0].body


@pytest.mark.parametrize(
    ("memories", "model", "conclusion"),
    [
        (["old", "drink"], reader, ("confirmed", "claim_gone")),
        (["old", "drink"], lambda _: "You live in Paris.", ("refuted", "claim_stays")),
        (["old", "again"], reader, ("inconclusive", "other_suppliers")),
        (["drink"], lambda _: "You live in Paris.", ("confirmed", "claim_stays")),
        (["drink"], lambda p: "You live in Paris." if "tea" in p.text() else NO_IDEA, ("refuted", "claim_gone")),
    ],
)
def test_a_claim_is_tested_by_removing_what_may_have_supplied_it(story, memories, model, conclusion):
    story.store(old=PARIS, again="My home is Paris.", drink=TEA)
    story.ask("You live in Paris.", *memories)
    story.models.answerer = model
    assert story.outcome("--claim", "Paris")[1:] == conclusion


def scores(story, *flags):
    report = story.replay("last", "--ablate", *flags)
    assert len(story.models.calls) <= report["cost"]["calls"]
    return {each["memory"]: (each["score"], each["role"]) for each in report["contributions"]}, report


def test_ablation_finds_the_memory_that_misled(story):
    story.store(old=PARIS, drink=TEA, new=BERLIN)
    story.ask("You live in Paris.", "drink", "old", "new")
    found, report = scores(story, "--expected", "Berlin")
    assert found == {"old": (1, "needed"), "drink": (0, "unneeded"), "new": (0, "unneeded")}
    assert [each["memory"] for each in report["contributions"] if each["misleads"]] == ["old"]


def test_two_copies_that_cover_for_each_other_share_the_credit(story):
    story.store(old=PARIS, again="My home is Paris.", drink=TEA)
    story.ask("You live in Paris.", "old", "drink", "again")
    assert scores(story)[0] == {"old": (0.5, "redundant"), "again": (0.5, "redundant"), "drink": (0, "unneeded")}


def test_a_limit_keeps_the_likeliest_memories_and_leaves_the_rest_unscored(story):
    story.store(old=PARIS, drink=TEA, pet=CAT)
    story.ask("You live in Paris.", "drink", "pet", "old")
    assert scores(story, "--limit", "1")[0] == {"old": (1, "needed")} | dict.fromkeys(
        ["drink", "pet"], (None, "unscored")
    )


def test_an_answer_that_does_not_come_again_is_not_scored(story):
    story.store(old=PARIS)
    story.ask("You live in Rome.", "old")
    found, report = scores(story)
    assert (found, len(story.models.calls)) == ({"old": (None, "unscored")}, 1)
    assert "does not give that answer again" in report["note"]
