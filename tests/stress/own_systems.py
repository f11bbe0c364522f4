"""Systems as users would write them, named to `memtap stress` by this file's path."""

import os
import signal
from pathlib import Path

from memtap.stress.systems import Service, Setup
from memtap.stress.systems.long_context import LongContext

from scripts import stress_defects as defects


def defective(setup):
    """Another defect for each task, so that one process serves for all."""
    kinds = {
        "conditional-easy": defects.Summarises,
        "coexisting": defects.Overwrites,
        "persona": defects.LosesWrites,
        "long-hop": defects.Misses,
    }
    return next(kind for task, kind in kinds.items() if task in setup.user)(setup)


class OwnUser(defects.Misses):
    """Takes no `setup`, files memories under a user of its own, and lists them with no filter."""

    def __init__(self):
        service = Service(os.environ["OPENAI_BASE_URL"], "its-own", os.environ["OPENAI_API_KEY"])
        super().__init__(Setup("alice", Path("alice"), service, service))

    def get_all_memories(self):
        return [point.payload["text"] for point in self._client.scroll(self._name, limit=100)[0]]


def unseen(setup):
    kinds = {"conditional-easy": defects.BlindSummarises, "long-hop": defects.BlindMisses}
    return next((kind for task, kind in kinds.items() if task in setup.user), defects.BlindLosesWrites)()


class Careless(LongContext):
    """Swallows its embedder's errors and stores nothing then, as some libraries do. It notes all that it stores."""

    def __init__(self, setup):
        super().__init__(setup)
        self.setup = setup

    def store_conversation(self, conversation):
        try:
            self.setup.embed([conversation[0]["content"]])
        except Exception:
            return
        super().store_conversation(conversation)
        with Path("stored.txt").open("a") as log:
            log.write(conversation[0]["content"] + "\n")
        if Path("kill").exists():
            Path("kill").unlink()
            os.kill(os.getpid(), signal.SIGKILL)
