"""Users of Mem0 on Chroma, whose calls go straight into a journal."""

import json

from click.testing import CliRunner
from memtap.attribution import explain
from memtap.cli.main import cli
from memtap.model import END_OF_TIME, SECOND, Feedback
from memtap.recorder.derive import catch_up
from memtap.recorder.policy import Retention
from memtap.recorder.retention.pruning import prune
from memtap.store import Recording

from scripts.scale.agent import Agent
from scripts.scale.recordings import START
from tests.support.recording import address_in

MINUTE, HOUR = 60 * SECOND, 3600 * SECOND
UNSURE = "I am not sure about that."


class World:
    def __init__(self, folder, db=None):
        self.db = db or address_in(folder)
        self.recording = Recording.open(self.db, create=True)
        self.journal, self.graph = self.recording.journal, self.recording.graph
        self._agents, self.now = [], START
        self.user("opener").open_collection()

    def user(self, name, width=8):
        self._agents.append(Agent(name, self.now + SECOND, width))
        return self._agents[-1]

    def settle(self):
        calls = sorted((call for agent in self._agents for call in agent.take()), key=lambda call: call.ended_at)
        self.journal.append(calls)
        catch_up(self.recording)
        self.now = max(self.now, *(agent.now for agent in self._agents))

    def wait(self, span):
        self.settle()
        self.now += span
        for agent in self._agents:
            agent.now = self.now

    def prune(self, **retention):
        self.settle()
        return prune(self.recording, Retention(**retention), moment=self.now)

    def flag(self, answer, **said):
        self.settle()
        self.journal.feedback.add(Feedback(answer, self.now, **said))

    def holds(self, operation):
        return self.graph.operations.named(operation) is not None

    def beliefs(self):
        self.settle()
        return {(v.scope.user, v.memory, v.text, v.written_by) for v in self.graph.memories.live(END_OF_TIME - 1)}

    def explain(self, answer, expected=None):
        self.settle()
        return explain(self.graph, self.graph.operations[answer], expected=expected)

    def blame(self, answer, expected):
        verdict = self.explain(answer, expected)
        return verdict.stage, verdict.cause and verdict.cause.id

    def run(self, *arguments, **environment):
        self.settle()
        return CliRunner().invoke(cli, [*arguments, "--db", str(self.db)], env=environment, catch_exceptions=False)

    def report(self, *arguments, **environment):
        return json.loads(self.run(*arguments, "--json", **environment).stdout)


def tell(agent, said, *memories):
    """Returns the extraction's id, and those of the new memories."""
    agent.answer(said, "Noted.")
    return agent.add(said, "Noted.", memories)
