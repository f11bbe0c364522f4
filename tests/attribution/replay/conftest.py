import pytest
from memtap.attribution import transport

from tests.support.fake_models import FakeModels

from .story import BERLIN, CAT, NO_IDEA, TEA, Story


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The seconds that a retry would have waited."""
    waited = []
    monkeypatch.setattr(transport, "pause", waited.append)
    return waited


@pytest.fixture
def models():
    with FakeModels() as served:
        yield served


@pytest.fixture
def story(tmp_path, models):
    return Story(tmp_path, models)


@pytest.fixture
def missed(story):
    """The search did not return the fact."""
    story.store(home=BERLIN, drink=TEA, pet=CAT)
    story.ask(NO_IDEA, "drink", "pet")
    return story
