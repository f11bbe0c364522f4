import os
from types import SimpleNamespace

import pytest

from tests.export.support import receiving


@pytest.fixture(autouse=True)
def _no_settings_of_whoever_runs_the_tests(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def db(tmp_path):
    """Where `traffic` records."""
    return tmp_path / "memtap.db"


@pytest.fixture
def receiver():
    with receiving() as receiver:
        yield receiver


@pytest.fixture
def story(traffic):
    """Ada moves, Bob tells of his cat, and Ada asks where she lives. Her search also finds that she likes tea."""
    traffic.create()
    _, home, tea = traffic.remember("ada", "I live in Porto and I like tea", home="Lives in Porto", tea="Likes tea")
    moved = traffic.write("ada", "home", "Lives in Lisbon", mode="patch")
    _, cat = traffic.remember("bob", "My cat is called Miso", cat="Has a cat called Miso")
    traffic.wait(60)
    asked_at = traffic.now
    search, answer = traffic.ask("ada", "Where do I live?", "In Lisbon.", ["home", "tea"], used=["home"])
    return SimpleNamespace(home=home, tea=tea, moved=moved, cat=cat, asked_at=asked_at, search=search, answer=answer)
