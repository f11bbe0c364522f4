from memtap.attribution.drift import extractors, read_calls
from memtap.model import Candidate

from tests.support.extractions import ORDERS, USERS, extract, rounds


def found(traffic):
    return extractors(read_calls(traffic.graph, reversed(list(traffic.graph.operations.newest(kinds=["extract"])))))


def switches(traffic):
    return [[switch.operation for switch in extractor.switches] for extractor in found(traffic)]


def test_dates_messages_and_names_in_a_prompt_are_no_change(traffic):
    days = ("2026-03-01", "Monday, March 2, 2026", "3 March 2026", "04/03/2026", "2026-03-05T10:15:00Z")
    for day in days:
        for user in USERS:
            orders = f"{ORDERS}\nToday's date is {day}.\nYou work for {user}."
            rounds(traffic, 3, users=[user], orders=orders, frame=f"Sent on {day}\n{{}}")
    assert switches(traffic) == [[]]


def test_one_users_memories_in_the_prompt_are_no_change(traffic):
    for memory in ("User lives in Lisbon with a cat", "User sails", "User likes the café"):
        shown = memory.encode("unicode_escape").decode().replace("\\x", "\\u00")
        rounds(traffic, 4, users=["ana"], existing=(memory,), frame=f'[{{{{"text": "{shown}"}}}}]\n{{}}')
    assert switches(traffic) == [[]]


def test_memories_that_a_homemade_prompt_shows_are_no_change(traffic):
    known = ""
    for fact in ("User keeps bees", "User plays the cello", "User rows on Sundays"):
        extract(traffic, "ana", [Candidate(fact)], orders=ORDERS + known, homemade=True)
        rounds(traffic, 4, 0, ["ana"], orders=ORDERS + (known := f"{known}\n- {fact}"), homemade=True)
    assert switches(traffic) == [[]]


def test_a_changed_number_or_an_order_beside_the_input_is_a_change(traffic):
    rounds(traffic, 1, orders="Keep at most 3 facts.")
    [second, *_] = rounds(traffic, 1, orders="Keep at most 10 facts.")
    [third, *_] = rounds(traffic, 1, orders="Keep at most 10 facts.", frame="Input:\n{}\nSkip all hobbies.")
    [extractor] = found(traffic)
    assert [(switch.operation, switch.removed, switch.added) for switch in extractor.switches] == [
        (second, ["Keep at most 3 facts"], ["Keep at most 10 facts"]),
        (third, [], ["Skip all hobbies"]),
    ]


def test_a_rolling_deployment_is_one_change_and_a_rollback_another(traffic):
    rounds(traffic, 5)
    overlap = [extract(traffic, "ana", model=model) for model in ("small", "large") * 3]
    rounds(traffic, 5, model="small")
    [back, *_] = rounds(traffic, 5)
    assert switches(traffic) == [[overlap[0], back]]


def test_steps_and_prompts_side_by_side_are_extractors_of_their_own(traffic):
    firsts = []
    for model in ("large", "small"):
        for user in USERS * 2:
            firsts += [
                extract(traffic, user, model=model),
                extract(traffic, user, model=model, orders="List the user's allergies."),
                extract(traffic, user, model=model, step="facts"),
            ]
    assert sorted(switches(traffic)) == sorted([first] for first in firsts[36:39])
    assert [switch.added for extractor in found(traffic) for switch in extractor.switches] == [[], [], []]


def test_the_wording_for_an_empty_store_is_no_change(traffic):
    rounds(traffic, 1, step="decide", frame="Current memory is empty.\n{}")
    rounds(traffic, 2, step="decide", frame="Below is my memory.\n{}", existing=("User rows",))
    assert switches(traffic) == [[]]
