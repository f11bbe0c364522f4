"""Rows, their generators, and how they share stores."""

import pytest
from memtap.stress.generated import generate
from memtap.stress.tasks import TASKS, Conditional, Persona, Query, grouped


@pytest.mark.parametrize("task", TASKS)
def test_a_seed_fixes_the_rows_and_they_are_varied(task):
    rows = generate(task, 30, 7)
    assert generate(task, 10, 7) == rows[:10]
    assert generate(task, 10, 8) != rows[:10]
    assert len({row.told() for row in rows}) == 30
    assert not any("{" in text for row in rows for text in (*row.told(), *(q.text for q in row.asked())))


@pytest.mark.parametrize("task", TASKS)
def test_all_that_a_generated_question_needs_is_told_and_no_stranger_is(task):
    for group in grouped(task, generate(task, 60, 1)):
        told = "\n".join(group.told)
        for question in group.questions:
            assert bool(question.evidence) != bool(question.stranger)
            assert all(sentence in told for sentence in question.evidence)
            assert not question.stranger or question.stranger not in told


def test_only_the_hard_rule_is_in_pieces_and_half_of_the_conditions_are_met():
    easy, hard = generate("conditional-easy", 20, 0), generate("conditional-hard", 20, 0)
    assert {len(row.rule()) for row in easy} == {1}
    assert {len(row.rule()) for row in hard} == {2}
    assert sum(row.met for row in easy) == sum(row.met for row in hard) == 10


def test_a_chain_is_the_only_way_to_its_end():
    for row in generate("long-hop", 30, 0):
        assert [choice for choice in row.choices if any(choice in fact for fact in row.facts)] == [row.answer]
        assert row.answer not in row.facts[0]


def rule(name, habit):
    return Conditional(name, habit, "when it rains", f"{name} {habit} when it rains.", "Now?", True, "Yes")


def test_two_people_of_one_name_never_share_a_store():
    rows = [rule("Lena", "hums"), rule("Odo", "rows"), rule("lena", "bakes"), rule("Pia", "reads")]
    stores = [" ".join(group.told).lower() for group in grouped("conditional-easy", rows)]
    assert [(store.count("lena"), store.count("rains")) for store in stores] == [(1, 2), (1, 2)]


def test_a_misleading_question_is_not_put_to_a_store_that_knows_the_stranger():
    una = Persona("Una Voss", "Una Voss keeps bees.", (Query("Does Tam Roy keep bees?", "I don't know.", "Tam Roy"),))
    tam = Persona("Tam Roy", "Tam Roy keeps goats.", (Query("What does Tam Roy keep?", "Goats."),))
    assert [len(group.told) for group in grouped("persona", [una, tam])] == [1, 1]


def test_a_store_size_is_kept_to():
    assert [len(group.questions) for group in grouped("long-hop", generate("long-hop", 10, 0), 4)] == [4, 3, 3]
