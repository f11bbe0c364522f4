"""Small recordings that several tests look at."""

from types import SimpleNamespace

from tests.support.web import HOSTILE

SAID = "I inherited $40,000, but my risk tolerance is low."


def dropped_fact(traffic, user="maya"):
    """The extractor keeps the money, and drops the risk tolerance."""
    traffic.create()
    traffic.ask(user, SAID, "Noted.")
    extraction, write = traffic.remember(user, SAID, money="User inherited $40,000")
    search, answer = traffic.ask(user, "How should I invest?", "Buy equities.", ["money"])
    return SimpleNamespace(extraction=extraction, write=write, search=search, answer=answer)


def hostile(traffic):
    """Markup, a script and a terminal's escape in every text that a page may show."""
    user, memory = f"u{HOSTILE}", f"m{HOSTILE}"
    traffic.create()
    traffic.ask(user, f"I keep bees. {HOSTILE}", f"Noted. {HOSTILE}")
    extraction, write = traffic.remember(user, f"I keep bees. {HOSTILE}", **{memory: f"User keeps wasps {HOSTILE}"})
    update = traffic.write(user, memory, f"User keeps hornets {HOSTILE}", mode="patch")
    search, answer = traffic.ask(user, f"What do I keep? {HOSTILE}", f"Hornets. {HOSTILE}", [memory])
    delete = traffic.delete(memory)
    operations = [extraction, write, update, search, answer, delete]
    return SimpleNamespace(user=user, memory=memory, answer=answer, operations=operations)
