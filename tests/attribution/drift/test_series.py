import pytest
from memtap.attribution.drift import drift
from memtap.model import Candidate, Hit, Place, Search

from tests.support.extractions import extract, rounds
from tests.support.traffic import STORE, said


def test_a_period_keeps_unknown_fates_and_unusable_replies_apart(traffic):
    traffic.remember("ana", "I keep bees.", m1="User keeps bees")
    traffic.extract(said("I row."), [Candidate("User rows", importance=0.2), Candidate("Hi", "none", importance=0.8)])
    traffic.extract(said("Hello."), [])
    traffic.extract(said("I sail."), [], flaw="blank")
    [series] = drift(traffic.recording).extractors
    [period] = series.periods
    assert (period.extractions, period.unusable, period.candidates_per_extraction) == (4, 1, 1)
    assert period.empty_share == 1 / 3
    assert {fate for fate, share in period.fates.items() if share == 1 / 3} == {"stored", "unknown", "rejected"}
    assert (period.importance.count, period.importance.median) == (2, pytest.approx(0.5))


def test_a_period_with_no_calls_has_no_figures(traffic):
    extract(traffic, "ana")
    traffic.wait(7 * 3600)
    extract(traffic, "ana")
    quiet = drift(traffic.recording).extractors[0].periods[1]
    assert (quiet.extractions, quiet.candidates_per_extraction, quiet.fates) == (0, None, None)


def test_scores_are_kept_by_collection_and_metric(traffic):
    def search(place, metric, *scores, **more):
        hits = tuple(Hit(f"m{rank}", "text", score) for rank, score in enumerate(scores))
        traffic.add("retrieve", Search(place, hits, scores_are=metric, **more))

    search(STORE, "distance", 0.2, 0.6, 1.0)
    search(STORE, "distance", 9.0, while_adding=True)
    search(STORE, "similarity", 0.9)
    search(Place(STORE.store, "other"), None, 5.0, None)
    scores = drift(traffic.recording).scores
    assert [(s.collection, s.metric, s.periods[0].best.median, s.periods[0].all.count) for s in scores] == [
        ("memories", "distance", pytest.approx(0.2), 3),
        ("memories", "similarity", pytest.approx(0.9), 1),
        ("other", None, 5.0, 1),
    ]


def test_a_sample_is_stated_covers_quiet_periods_and_is_the_same_each_time(traffic):
    rounds(traffic, 15)
    traffic.wait(30 * 86_400)
    last = extract(traffic, "ana", model="small")
    found = drift(traffic.recording, sample=20)
    assert (found.extractions.total, found.extractions.read, found.extractors[0].extractions) == (91, 20, 91)
    assert [change.operation for change in found.extractors[0].changes] == [last]
    assert found == drift(traffic.recording, sample=20)
    assert drift(traffic.recording, user="ben").extractions.total == 15
