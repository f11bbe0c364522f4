"""A crowd changes neither what one user's queries cost nor what they find. Cost is counted in SQLite's own steps."""

import sqlite3

import pytest
from memtap.attribution import find_answer, lookup, walk
from memtap.attribution.lineage.clues import LOOK_ALIKES
from memtap.store import Recording

from tests.support.traffic import Traffic, said

TOLD, FACT, QUESTION = "I am allergic to peanuts.", "User is allergic to peanuts", "What am I allergic to?"
TWO_DAYS = 2 * 86_400


def visit(traffic, user):
    """Everybody says the same, so every key in every index is a hot one. Returns the wrong answer."""
    traffic.remember(user, TOLD, **{f"{user}-allergy": FACT})
    answer = traffic.ask(user, QUESTION, "Nothing.", [f"{user}-allergy"])[1]
    traffic.wait(TWO_DAYS)
    return answer


WORK = {
    "derive": lambda traffic, _: visit(traffic, "newcomer"),
    "explain": lambda traffic, answer: traffic.explain(answer, "peanuts"),
    "explain what was never said": lambda traffic, answer: traffic.explain(answer, "shellfish"),
    "explain backward": lambda traffic, answer: traffic.explain(answer, claim=FACT),
    "last": lambda traffic, _: find_answer(traffic.graph, "last", user="ada"),
    "trace": lambda traffic, answer: walk.trace(traffic.graph, traffic[answer]),
    "beliefs": lambda traffic, _: traffic.beliefs("ada"),
    "status": lambda traffic, _: traffic.recording.status(),
    "closing summary": lambda traffic, _: traffic.graph.operations.count_by_kind(traffic.now),
}


def steps_among(others, path):
    steps = []
    connect = sqlite3.connect

    def counting(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_progress_handler(lambda: steps.append(1), 1)
        return connection

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sqlite3, "connect", counting)
        recording = Recording.open(path, create=True)
    with recording:
        traffic, taken = Traffic(recording), {}
        traffic.create()
        answer = visit(traffic, "ada")
        for number in range(others):
            visit(traffic, f"user{number}")
        for name, work in WORK.items():
            steps.clear()
            work(traffic, answer)
            taken[name] = len(steps)
        return taken


def test_twenty_times_the_users_cost_about_the_same(tmp_path):
    few, many = steps_among(5, tmp_path / "few.db"), steps_among(100, tmp_path / "many.db")

    assert {name: (few[name], many[name]) for name in WORK if not 0 < many[name] <= 1.5 * few[name]} == {}


def test_a_users_question_is_found_however_many_have_asked_it_since(traffic, monkeypatch):
    monkeypatch.setattr(lookup, "_ASKINGS", 3)
    answer = visit(traffic, "ada")
    for _ in range(4):
        traffic.chat(said(QUESTION), "Who is asking?")

    assert find_answer(traffic.graph, question=QUESTION, user="ada").id == answer


def test_a_claim_goes_back_to_the_users_own_words_however_many_said_them_first(traffic):
    for number in range(LOOK_ALIKES):
        traffic.chat(said(TOLD), "Noted.", user=f"user{number}")
    first = traffic.chat(said(TOLD), "Oh dear.", user="ada")
    answer = traffic.chat([*said(TOLD, "Oh dear."), *said(QUESTION)], "You are allergic to peanuts.", user="ada")

    assert traffic.explain(answer).origin.operation.id == first


def test_rewriting_a_memory_loads_only_its_last_versions(traffic, monkeypatch):
    for number in range(30):
        traffic.write("ada", "profile", f"Profile number {number}", mode="upsert")
    loaded, history = [], traffic.graph.memories.history
    monkeypatch.setattr(
        traffic.graph.memories, "history", lambda *a, **k: loaded.append(history(*a, **k)) or loaded[-1]
    )

    update = traffic.write("ada", "profile", "The last profile", mode="upsert")

    assert 0 < sum(map(len, loaded)) < 5
    assert (traffic[update].kind, traffic.beliefs("ada")) == ("update", {"profile": "The last profile"})
