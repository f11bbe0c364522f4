import pytest

from tests.retention.support import World


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path)
    yield world
    world.recording.close()
