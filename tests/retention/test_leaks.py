"""What was masked for a limited token stays masked once retention has been at the recording."""

import pytest
from memtap.recorder.retention.sampling import is_sampled
from memtap.store import Recording
from memtap.store.grants import Grant
from memtap.store.scope import BLOT
from memtap.web.masks import Mask

from tests.retention.support import HOUR, MINUTE, tell

SECRET = "User is treated for pityriasis"
ADA, BOB = (next(name for n in range(99) if is_sampled(name := f"user-{n}", 0.5) is wanted) for wanted in (True, False))


def as_ada_sees(world, operation):
    with Recording.open(world.db) as recording:
        recording.confine(Grant("read", (ADA,)), Mask)
        return str(recording.graph.operations[operation].detail)


@pytest.mark.parametrize("limit", [{"max_age": MINUTE, "keep": ("flagged",)}, {"sample": 0.5, "keep": ()}])
def test_a_strangers_hit_that_a_cache_put_into_a_prompt(world, limit):
    tell(bob := world.user(BOB), "I have a rash.", SECRET)
    bob.answer("What is my rash called?", "Unsure.")
    world.settle()
    ada = world.user(ADA)
    ada.answer("Will it rain?", "No.")
    prompt = [("system", f"Notes:\n[2026] {SECRET}, it says"), ("user", "Will it rain?"), ("assistant", "No.")]
    answer = ada.chat([*prompt, ("user", "What do you know of me?")], "Little.")
    world.flag(answer)
    assert BLOT in as_ada_sees(world, answer)
    world.wait(HOUR)
    assert world.prune(**limit).removed
    assert "pityriasis" not in as_ada_sees(world, answer)


def test_a_hit_that_was_shown_to_the_extractor_of_a_live_memory(world):
    _, [memory] = tell(bob := world.user(BOB), "I have a rash.", SECRET)
    world.settle()
    ada = world.user(ADA)
    ada.memories[memory] = bob.memories[memory]  # The store ignores the filter.
    extraction, _ = ada.add("I live in Oslo.", "Noted.", ["User lives in Oslo"])
    world.wait(HOUR)
    assert BLOT in as_ada_sees(world, extraction)
    assert world.prune(max_age=MINUTE, keep=("origins",)).removed
    assert "pityriasis" not in as_ada_sees(world, extraction)
