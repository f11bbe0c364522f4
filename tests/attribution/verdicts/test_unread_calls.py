"""A call that could not be derived hides as much as a gap does."""
# ruff: noqa: F811

import pytest
from msgspec.structs import replace

from tests.attribution.verdicts.test_blind_spots import cannot_tell
from tests.attribution.verdicts.test_stages import EXPECTED, FACT, TOLD, ada, ask  # noqa: F401
from tests.interceptors.wire import exchange
from tests.support.traffic import said

OVERRUN = "reading it took more than 30 seconds of CPU time"


def unread(traffic, reason):
    traffic.graph.add_unread(replace(exchange("POST /points"), started_at=traffic.now), reason)
    traffic.wait(5)


@pytest.mark.parametrize(
    "before",
    [
        lambda traffic: None,
        lambda traffic: traffic.ask("ada", TOLD, "Noted.", ["chess"]),
        lambda traffic: traffic.begin_add("ada", said(TOLD), [FACT]),
        lambda traffic: traffic.remember("ada", TOLD, fact=FACT),
    ],
    ids=["telling", "add", "write", "delete"],
)
def test_a_call_that_could_not_be_derived_may_be_the_next_step(ada, before):
    before(ada)
    unread(ada, OVERRUN)
    assert OVERRUN in cannot_tell(ada, ask(ada)[1])


def test_a_call_to_an_unknown_api_is_no_gap(ada):
    ada.remember("ada", TOLD, fact=FACT)
    unread(ada, "unrecognised")
    search, answer = ask(ada)
    assert ada.blame(answer, EXPECTED) == ("retrieval", search)
