from memtap.attribution.report import culprits, standing
from memtap.attribution.report.advice import remarks, rescues_at_most
from memtap.attribution.report.openings import fingerprint, opening
from memtap.model import Candidate, Delivery, Message, Verdict

from tests.support.traffic import said


def blaming(traffic, stage, cause, answer=None, confidence=0.9, **more):
    return Verdict(traffic[answer or cause], stage, traffic[cause], confidence, "", **more)


def grouped(traffic, *verdicts, **options):
    return [(c.label, [cause.id for cause, _ in c.causes]) for c in culprits(traffic.graph, verdicts, **options)]


def test_a_template_is_one_prompt_whatever_is_pasted_into_it(traffic):
    traffic.create()
    traffic.remember("ada", "I keep bees.", bees="User keeps bees in the garden")
    traffic.remember("bo", "I row.", rowing="User rows on the river")
    answers = []
    for user, memory, question in (("ada", "bees", "What do I keep?"), ("bo", "rowing", "Which sport do I do?")):
        traffic.search(user, question, [memory])
        text = f"{traffic.stores[memory][0]}\n{question}\nAnswer from the notes above."
        answers.append(traffic.chat([Message("user", text)], "No idea."))
    [culprit] = culprits(traffic.graph, [blaming(traffic, "response", answer) for answer in answers])
    assert (culprit.label, culprit.opening) == ("The answer prompt", "Answer from the notes above.")
    assert [call.id for call in culprit.calls] == answers


def test_names_dates_and_unrecorded_pastes_do_not_split_a_prompt_but_other_instructions_do(traffic):
    def answer(system):
        return traffic.chat([Message("system", system), Message("user", "Hello?")], "Hi.")

    flights = [
        answer("You help Ada on 2026-03-01.\nYou book flights.\n\nProfile:\nShe likes aisles."),
        answer("You help Bo Chen on 2026-04-17.\nYou book flights.\n\n## Profile\n- He flies on Fridays."),
        answer("You help Cy on 2026-04-18.\nYou book flights."),
    ]
    taxes = answer("You help Ada on 2026-03-01.\nYou give tax advice.")
    verdicts = [blaming(traffic, "response", each) for each in (taxes, *flights)]
    assert grouped(traffic, *verdicts) == [("The answer prompt", flights), ("The answer prompt", [taxes])]
    assert fingerprint("You help ada.", "ada") == fingerprint("You help bo.", "bo")


def test_a_chat_with_no_instructions_has_no_opening(traffic):
    answer = traffic.chat([*said("I keep bees.", "Noted."), Message("user", "What do I keep?")], "Wasps.")
    assert opening(traffic.graph, traffic[answer]) == ""


def test_searches_go_together_by_the_hits_that_the_agent_asked_for(traffic):
    traffic.create()
    five, five_again, ten = (traffic.search(user, "pets", limit=k) for user, k in (("ada", 5), ("bo", 5), ("cy", 10)))
    library = traffic.search("di", "pets", limit=60, delivery=Delivery((), 5, 0.1))
    failed, filtered = traffic.search("ed", "pets", limit=5, ok=False), traffic.search("flo", "pets", limit=5)
    verdicts = [blaming(traffic, "retrieval", search) for search in (ten, five, five_again, library, failed)]
    assert grouped(traffic, *verdicts, blaming(traffic, "scope", filtered)) == [
        ("The search in test for 5 hits", [five, five_again]),
        ("The search in test for 10 hits", [ten]),
        ("The search in mem0 for 5 hits, with the threshold 0.1", [library]),
        ("Searches that fail in test", [failed]),
        ("The filter or collection of searches in test", [filtered]),
    ]


def test_a_rewrite_that_a_model_ordered_belongs_to_its_prompt(traffic):
    traffic.create()
    traffic.remember("ada", "I keep bees and hens.", animals="User keeps bees and hens")
    order = Candidate("User keeps hens", "update", "User keeps bees and hens")
    decision = traffic.extract((), [order], step="decide", instructions="Manage the memories.")
    ordered = traffic.write("ada", "animals", "User keeps hens", mode="patch")
    own = traffic.write("ada", "animals", "User is a farmer", mode="patch")
    by_model, by_agent = culprits(traffic.graph, [blaming(traffic, "update", each) for each in (ordered, own)])
    assert (by_model.label, [call.id for call in by_model.calls]) == ("The update prompt", [decision])
    assert (by_agent.label, by_agent.calls) == ("Rewrites in test", ())


def test_a_fact_that_was_never_handed_over_is_not_the_prompts_fault(traffic):
    told, answer = traffic.answer("I keep bees.", "Noted."), traffic.answer("What do I keep?", "Wasps.")
    found = culprits(traffic.graph, [blaming(traffic, "not_saved", told), blaming(traffic, "response", answer)])
    assert [culprit.family.part for culprit in found] == ["handover", "prompt"]


def test_a_doubtful_verdict_blames_nothing_unless_asked_to(traffic):
    answer = traffic.answer("What do I keep?", "Wasps.")
    doubtful = blaming(traffic, "response", answer, confidence=0.7)
    unknown = Verdict(traffic[answer], "undetermined", None, 0.0, "")
    assert (standing(doubtful), standing(unknown)) == ("doubtful", "undetermined")
    assert grouped(traffic, doubtful, unknown) == []
    assert grouped(traffic, doubtful, unknown, least_confidence=0) == [("The answer prompt", [answer])]


def test_a_repair_cannot_rescue_an_answer_that_also_lost_a_fact_elsewhere(traffic):
    traffic.create()
    extraction, *_ = traffic.remember("ada", "I keep bees.")
    search, answer = traffic.ask("ada", "What do I keep?", "Wasps.")
    dropped, missed = blaming(traffic, "extraction", extraction, answer), blaming(traffic, "retrieval", search, answer)
    both = [blaming(traffic, "extraction", extraction, answer, facts=(dropped, other)) for other in (dropped, missed)]
    [culprit] = culprits(traffic.graph, both)
    assert (len(culprit.verdicts), rescues_at_most(traffic.graph, culprit)) == (2, 1)


def test_advice_that_differs_by_a_number_is_given_once_with_the_largest():
    assert remarks(["Retry.", "Use the top 7 hits.", "Use the top 12 hits."]) == [
        {"text": "Use the top 12 hits.", "failures": 2},
        {"text": "Retry.", "failures": 1},
    ]
