"""Many extractions, for tests of drift."""

import itertools

from memtap.model import Candidate, Extraction, Message, ModelCall

from tests.support.traffic import said

USERS = ("ana", "ben", "cy", "di", "ed", "flo")
ORDERS = "You are a Memory Extractor. Keep every lasting fact about the user."

_numbers = itertools.count()


def extract(traffic, user, found=2, *, model="large", orders=ORDERS, text=None, frame="Input:\n{}", **more):
    """One extraction from a message never heard before. `found` is its candidates, or how many."""
    number = next(_numbers)
    text = text or f"I keep hive number {number}, and I row in boat {number}."
    if isinstance(found, int):
        found = [Candidate(f"User has fact {number}-{each}") for each in range(found)]
    extraction = Extraction(more.pop("step", "add"), said(text), candidates=tuple(found), **more)
    messages = (Message("system", orders), Message("user", frame.format(text)))
    traffic.wait(60)
    return traffic.add(
        "extract", ModelCall(model, messages, Message("assistant", "{}"), extraction=extraction), user=user
    )


def rounds(traffic, count, found=2, users=USERS, **call):
    """Each user in turn, so many times."""
    with traffic.graph.writing():
        return [extract(traffic, user, found, **call) for _ in range(count) for user in users]
