"""An agent's traffic as exchanges in a journal, and a scripted stand-in for its model that really reads the prompt."""

import json
import re

from click.testing import CliRunner
from memtap.cli.main import cli

from tests.interceptors.wire import completion, exchange, turns
from tests.support.journalled import append

NOTES = "/api/v2/tenants/t/databases/d/collections/c1"
WHERE = "Where do I live?"
NO_IDEA = "I do not know."
BERLIN, PARIS, TEA, CAT = "I live in Berlin now.", "I live in Paris.", "I like green tea.", "I have a cat called Miso."


def reader(prompt):
    """Names the first home that the prompt gives."""
    home = re.search(r"(?:lives? in|home is) (\w+)", prompt.text())
    return f"You live in {home[1]}." if home else NO_IDEA


def bullets(texts):
    return "Be brief.\nNotes:\n" + "".join(f"- {text}\n" for text in texts)


class Story:
    def __init__(self, folder, models):
        self.db, self.models, self.stored = folder / "memtap.db", models, {}
        models.answerer = reader
        append(self.db, exchange(f"GET {NOTES}/count", None, 0))

    def store(self, user="ada", **texts):
        for memory, text in texts.items():
            self.stored[memory] = text, user
            record = {"ids": [memory], "documents": [text], "metadatas": [{"user_id": user}]}
            append(self.db, exchange(f"POST {NOTES}/add", record, {}))

    def search(self, *memories, user="ada"):
        texts = [self.stored[memory][0] for memory in memories]
        owners = [{"user_id": self.stored[memory][1]} for memory in memories]
        asked = {"query_embeddings": [[1]], "n_results": len(memories), "where": {"user_id": user}}
        append(
            self.db,
            exchange(f"POST {NOTES}/query", asked, {"ids": [memories], "documents": [texts], "metadatas": [owners]}),
        )
        return texts

    def chat(self, messages, reply, *, finish="stop", **settings):
        asked = {"model": "big", "messages": turns(*messages), "temperature": 0} | settings
        append(self.db, exchange("POST /v1/chat/completions", asked, completion(reply, finish)))

    def ask(self, reply, *memories, question=WHERE, layout=bullets, **settings):
        self.chat([("system", layout(self.search(*memories))), ("user", question)], reply, **settings)

    def run(self, *arguments, **options):
        arguments = ["replay", *map(str, arguments), "--endpoint", self.models.url, "--db", str(self.db)]
        return CliRunner().invoke(cli, arguments, catch_exceptions=False, env={"COLUMNS": "200"}, **options)

    def replay(self, *arguments):
        result = self.run(*arguments, "--yes", "--json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    def outcome(self, *flags):
        report = self.replay("last", *(flags or ["--expected", "Berlin"]))
        return report["verdict"]["stage"], report["outcome"], report["ground"]

    def changed(self, *flags, arm=-1):
        """The texts of the messages that would be sent."""
        return [message["text"] for message in self.replay("last", *flags, "--dry-run")["arms"][arm]["messages"]]
