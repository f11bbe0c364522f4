"""The app on the `traffic` fixture's recording: `api` for its JSON, `page` for real Chromium."""

import pytest

from tests.support.web import Api, chromium, served, watched_page


@pytest.fixture
def site(traffic):
    """The app's URL."""
    with served(traffic.recording.journal.path) as url:
        yield url


@pytest.fixture
def api(site):
    with Api(base_url=site) as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, site):
    with watched_page(browser, site) as page:
        yield page
