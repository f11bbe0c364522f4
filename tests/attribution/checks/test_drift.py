import json

from click.testing import CliRunner
from memtap.attribution.checks import check
from memtap.cli.main import cli
from memtap.model import Candidate
from memtap.recorder import gauges

from tests.support.extractions import ORDERS, USERS, extract, rounds
from tests.support.traffic import said


def drifts(traffic, **options):
    return check(traffic.graph, rules=["M18"], **options)


def test_a_shift_names_the_model_that_came_with_it(traffic):
    before, after = rounds(traffic, 6), rounds(traffic, 6, 0, model="small")
    [finding] = drifts(traffic)
    assert (finding.name, finding.users) == ("extraction-drift", USERS)
    assert (finding.guilty, finding.related) == (tuple(after), (before[-1],))
    assert "candidates per extraction fell from 2.00 to 0.00; empty extractions rose from 0% to 100%" in finding.message
    assert finding.message.endswith("the model changed from large to small.")


def test_a_shift_quotes_the_instruction_that_came_with_it(traffic):
    rounds(traffic, 30, users=["ana"])
    rounds(traffic, 30, 1, users=["ana"], orders=f"{ORDERS} Keep at most 1 fact.")
    [finding] = drifts(traffic)
    assert finding.message.endswith("the instructions gained “Keep at most 1 fact”.")


def test_a_shift_with_no_recorded_change_is_found_where_it_began(traffic):
    rounds(traffic, 23)
    after = rounds(traffic, 17, 1)
    [finding] = drifts(traffic)
    assert finding.guilty[0] == after[0]
    assert "No change of model or instructions is recorded" in finding.message


def test_where_users_take_turns_the_one_whose_turn_it_was_shows_the_shift(traffic):
    rounds(traffic, 25, 1, ["ana"])
    rounds(traffic, 25, 2, ["ben"])
    after = rounds(traffic, 25, 0, ["ben"], model="small")
    rounds(traffic, 25, 3, ["cy"], model="small")
    assert [finding.guilty for finding in drifts(traffic)] == [tuple(after)]


def test_empty_extractions_count_although_nothing_shows_whose_they_are(traffic):
    for number in range(120):
        late, fact = number >= 60, f"User owns {number} hats"
        facts = [] if late and number % 5 else [fact]
        traffic.extract(said(f"I own {number} hats."), facts, instructions=ORDERS + " Be very brief about it." * late)
        if facts:
            traffic.write(f"user{number % 6}", f"m{number}", fact)
    [finding] = drifts(traffic)
    assert "fell from 1.00 to 0.20" in finding.message
    assert "cannot be told apart" in finding.message


def test_more_rejections_are_a_shift(traffic):
    kept, refused = Candidate("User rows", "none", "User rows"), Candidate("User keeps bees", "none")
    rounds(traffic, 6, [kept, kept])
    rounds(traffic, 6, [kept, refused], model="strict")
    [finding] = drifts(traffic)
    assert "rejected candidates rose from 0% to 50%" in finding.message


def test_a_change_with_no_effect_is_no_finding_and_is_not_blamed_later(traffic):
    rounds(traffic, 8)
    rounds(traffic, 15, model="small")
    assert drifts(traffic) == []
    after = rounds(traffic, 25, 0, model="small")
    [finding] = drifts(traffic)
    assert (finding.guilty[0], "changed from" in finding.message) == (after[0], False)


def test_a_small_effect_is_no_finding_however_certain(traffic):
    rounds(traffic, 15, 5)
    rounds(traffic, 15, 4, model="small")
    assert drifts(traffic) == []


def test_a_burst_by_one_user_is_no_shift(traffic):
    rounds(traffic, 6)
    rounds(traffic, 100, 0, users=["ana"], model="small")
    rounds(traffic, 6, model="small")
    assert drifts(traffic) == []


def test_a_new_mix_of_users_is_no_shift(traffic):
    for model, tellers, listeners in (("large", 5, 1), ("small", 1, 5)):
        for _ in range(5):
            rounds(traffic, tellers, 3, USERS[:3], model=model)
            rounds(traffic, listeners, 0, USERS[3:], model=model)
    assert drifts(traffic) == []


def test_duplicates_that_rise_as_the_store_fills_are_no_shift(traffic):
    known, new = Candidate("User rows", "none", "User rows"), Candidate("User sails", "none")
    for filled in range(11):
        rounds(traffic, 2, [known] * filled + [new] * (10 - filled), model="large" if filled < 5 else "small")
    assert drifts(traffic) == []


def test_users_who_only_ask_or_repeat_themselves_are_no_shift(traffic):
    rounds(traffic, 6)
    rounds(traffic, 3, 0, model="small", text="Which of my hives did best this year, and why?")
    rounds(traffic, 6, 0, model="small", text="I keep bees, as I have said many times now.")
    assert drifts(traffic) == []


def test_unreadable_replies_are_left_to_their_own_rule(traffic):
    rounds(traffic, 6)
    rounds(traffic, 6, 0, model="small", flaw="blank")
    assert drifts(traffic) == []


def test_two_extractors_are_not_mixed_into_a_shift(traffic):
    for first, second in ((4, 1), (1, 4)):
        for _ in range(6):
            rounds(traffic, first, 3)
            rounds(traffic, second, 0, orders="List the user's allergies. Nothing else matters.")
    assert drifts(traffic) == []


def test_the_flags_and_the_gauge_know_the_rule(traffic, tmp_path, monkeypatch):
    before, after = rounds(traffic, 6), rounds(traffic, 6, 0, model="small")
    extract(traffic, "gus", model="small")

    def run(*flags):
        command = ["check", "--json", "--rule", "extraction-drift", "--db", str(tmp_path / "memtap.db"), *flags]
        return [finding["operations"] for finding in json.loads(CliRunner().invoke(cli, command).stdout)]

    assert run("--since", before[-1]) == [[*after, before[-1]]]
    assert run("--user", "ben") == [[*after[1::6], before[-1]]]
    assert run("--since", after[3]) == run("--user", "gus") == []
    assert [finding.guilty for finding in drifts(traffic, before=traffic[after[2]].started_at)] == [tuple(after[:2])]
    monkeypatch.setattr(gauges, "now", lambda: traffic.now)
    assert gauges.findings(traffic.recording)["M18"] == 1
