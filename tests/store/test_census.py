from typing import get_args

from memtap.store.census import Symptom

from tests.store.conftest import files_only
from tests.support.traffic import said


def steps_to_count(traffic):
    """Of SQLite's virtual machine, so that the figure is the same on any computer."""
    steps = []
    traffic.graph._db._connection.set_progress_handler(lambda: steps.append(1), 100)
    for symptom in get_args(Symptom):
        traffic.graph.census.share(symptom)
    traffic.graph._db._connection.set_progress_handler(None, 0)
    return len(steps)


@files_only
def test_counting_symptoms_grows_no_faster_than_the_recording(traffic):
    steps = []
    for users in (range(20), range(20, 80)):
        for user in users:
            traffic.begin_add(f"u{user}", said(f"I own {user} hats"), [fact := f"User owns {user} hats"])
            traffic.write(f"u{user}", f"m{user}", fact, fields={"attributed_to": "user"})
        steps.append(steps_to_count(traffic))
    assert steps[1] < 5 * steps[0]
