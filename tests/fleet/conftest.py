import pytest
from memtap.store import Recording

from tests.fleet.senders import Sender, busy_day, graph_of


@pytest.fixture
def shared(store):
    with Recording.open(store, create=True) as recording:
        yield recording


@pytest.fixture
def sender(shared, tmp_path):
    made = []

    def make(**options):
        made.append(Sender(shared.journal, tmp_path / "outbox", **options))
        return made[-1]

    yield make
    for each in made:
        each.shipper.close()


@pytest.fixture(scope="session")
def calls():
    return busy_day()


@pytest.fixture(scope="session")
def single(calls, tmp_path_factory):
    """The graph that one proxy makes of `calls`."""
    with Recording.open(tmp_path_factory.mktemp("single") / "memtap.db", create=True) as recording:
        recording.journal.append(calls)
        return graph_of(recording)
