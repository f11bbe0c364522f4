"""A small agent, a scripted stand-in for its model, and the recording that they would leave.

The stand-in is no language model, and a gain that it gives tests only the plumbing. It does read its prompt.
"""

import itertools
import json
import re
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field

import numpy as np
from click.testing import CliRunner
from memtap.cli.main import cli
from memtap.demo.loopback import Request, json_response, serving

from tests.interceptors.wire import completion, exchange, turns
from tests.support.journalled import append

ANSWERING = "You answer from notes.\nNotes:\n"
EXTRACTING = 'Extract facts about the user from the conversation. Reply in JSON: {"facts": ["..."]}'
DECIDING = """You are a smart memory manager.
Below is the current content of my memory:
```
{}
```
The new retrieved facts are mentioned here:
```
{}
```
You must return your response as JSON."""
DONE = {"result": {"status": "completed"}}
SUMMARISING = "Summarize the conversation so far."
FACTS = {
    "dog": "Biscuit",
    "boat": "Marlin",
    "street": "Larchway",
    "dentist": "Okafor",
    "choir": "Vespers",
    "cat": "Soot",
}
"""The first four are the hard ones in most stories."""
HARD = list(FACTS)[:4]


AFTERTHOUGHT = "Everyone around here finds that name rather funny, except perhaps some neighbours."


def fact(thing):
    return f"My {thing} is called {FACTS[thing]}."


def question(thing):
    return f"What is my {thing} called?"


def embed(text):
    """Among the texts about one thing, the nearest is the one of the most similar length."""
    vector = np.array([*(f" {thing} " in text for thing in FACTS), len(text) / 100, 0])
    return (vector / np.linalg.norm(vector)).tolist()


def reader(prompt):
    """Finds the thing's name anywhere in the prompt."""
    thing = re.search(r"What is my (\w+) called", prompt)[1]
    found = re.findall(rf"[Mm]y {thing} is called (\w+)", prompt)
    return found[0] if found else "I don't know."


def extractor(prompt):
    """Leaves out the hard facts, unless it is told to record every one."""
    things = [thing for thing in FACTS if fact(thing) in prompt and (thing not in HARD or "every fact" in prompt)]
    return json.dumps({"facts": list(map(fact, things))})


def summariser(prompt):
    things = [thing for thing in FACTS if fact(thing) in prompt and (thing not in HARD or "every fact" in prompt)]
    return " ".join(["The user chatted.", *map(fact, things)])


@dataclass
class Model:
    answer: callable = reader
    extract: callable = extractor
    embed: callable = embed
    trouble: callable = lambda prompt: None
    """A response to give in place of the reply."""
    prompts: list = field(default_factory=list)

    def __call__(self, request):
        body = json.loads(request.body)
        if request.path.endswith("/embeddings"):
            texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
            return json_response({"data": [{"index": n, "embedding": self.embed(t)} for n, t in enumerate(texts)]})
        prompt = "\n".join(message["content"] for message in body["messages"])
        if trouble := self.trouble(prompt):
            return trouble
        self.prompts.append(prompt)
        job = self.extract if EXTRACTING in prompt else summariser if SUMMARISING in prompt else self.answer
        whole = job(prompt)
        text = whole[: 4 * body.get("max_tokens", 1000)]
        usage = {"prompt_tokens": len(prompt.split()), "completion_tokens": len(text.split())}
        reply = completion(text, "stop" if text == whole else "length")
        return json_response({**reply, "id": f"chatcmpl-{len(self.prompts)}", "usage": usage})


def bullets(hits):
    return "\n".join(f"- {hit['text']}" for hit in hits)


class Agent:
    """It keeps notes in Qdrant."""

    def __init__(self, folder, model=None, *, hits=2, threshold=None, layout=bullets, instructions=ANSWERING):
        self.folder, self.db, self.model = folder, folder / "memtap.db", model or Model()
        self.hits, self.threshold, self.layout, self.instructions = hits, threshold, layout, instructions
        self.exchanges, self.points, self.cases = [], [], []
        self._ids = itertools.count(1)
        self._record("PUT /collections/notes", {"vectors": {"size": 8, "distance": "Cosine"}}, {"result": True})

    def _record(self, line, request, response, user=None):
        headers = {"x-memtap-user": user} if user else {}
        self.exchanges.append(exchange(line, request, response, request_headers=headers))
        return response

    def _call(self, path, body, user):
        response = self.model(Request("POST", path, {}, {}, json.dumps(body).encode()))
        return self._record(f"POST {path}", body, json.loads(response.body), user)

    def chat(self, user, *messages, **parameters):
        body = {"model": "stand-in", "messages": turns(*messages), "temperature": 0, **parameters}
        return self._call("/v1/chat/completions", body, user)["choices"][0]["message"]["content"]

    def _embed(self, user, text):
        return self._call("/v1/embeddings", {"model": "hashing", "input": text}, user)["data"][0]["embedding"]

    def store(self, user, text):
        number = next(self._ids)
        payload = {"text": text, "user_id": user, "day": f"2026-03-{number % 28 + 1:02}"}
        self.points.append({"id": number, "vector": self._embed(user, text), "payload": payload})
        self._record("PUT /collections/notes/points?wait=true", {"points": self.points[-1:]}, DONE)

    def hear(self, user, text, **parameters):
        reply = self.chat(user, ("system", EXTRACTING), ("user", text), **parameters)
        for note in json.loads(reply)["facts"] if reply.endswith("}") else ():
            self.store(user, note)

    def add_as_mem0_1(self, user, text):
        """One call lists the facts, and a second weighs them against the memories."""
        listing = turns(("system", "You are a Personal Information Organizer."), ("user", f"Input:\nuser: {text}\n"))
        self._record(
            "POST /v1/chat/completions", {"messages": listing}, completion(json.dumps({"facts": [text]})), user
        )
        held = list(self.points)
        self.search(user, text)
        prompt = DECIDING.format([{"id": str(n), "text": p["payload"]["text"]} for n, p in enumerate(held)], [text])
        for action in json.loads(self.chat(user, ("user", prompt)))["memory"]:
            if action["event"] == "ADD":
                self.store(user, action["text"])
            else:
                self.points.remove(point := held[int(action["id"])])
                self._record("POST /collections/notes/points/delete?wait=true", {"points": [point["id"]]}, DONE)

    def search(self, user, text):
        query = self._embed(user, text)
        mine = [point for point in self.points if point["payload"]["user_id"] == user]
        scored = [{"id": p["id"], "score": float(np.dot(query, p["vector"])), "payload": p["payload"]} for p in mine]
        found = [hit for hit in sorted(scored, key=lambda hit: -hit["score"]) if hit["score"] >= (self.threshold or -1)]
        request = {"query": query, "limit": self.hits, "with_payload": True}
        request["filter"] = {"must": [{"key": "user_id", "match": {"value": user}}]}
        request |= {"score_threshold": self.threshold} if self.threshold else {}
        self._record("POST /collections/notes/points/query", request, {"result": {"points": found[: self.hits]}})
        return [hit["payload"] for hit in found[: self.hits]]

    def ask(self, user, thing, notes=None, **parameters):
        notes = self.layout(self.search(user, question(thing))) if notes is None else notes
        self.chat(user, ("system", self.instructions + notes), ("user", question(thing)), **parameters)
        self.cases.append({"question": question(thing), "user": user, "expected": FACTS[thing]})

    def save(self):
        append(self.db, *self.exchanges)
        (self.folder / "cases.jsonl").write_text("".join(f"{json.dumps(case)}\n" for case in self.cases))
        self.model.prompts.clear()
        return self

    @property
    def patch(self):
        return self.folder / "patch.toml"

    @contextmanager
    def endpoint(self):
        with serving(self.model) as url:
            yield f"{url}/v1"

    def run(self, *flags):
        fixed = ["fix", "--db", self.db, "--cases", self.folder / "cases.jsonl"]
        return CliRunner().invoke(cli, list(map(str, (*fixed, *flags))), catch_exceptions=False)

    def fix(self, *flags, url=None):
        """The JSON document, with the exit status."""
        with nullcontext(url) if url else self.endpoint() as url:
            done = self.run("--endpoint", url, "--yes", "--json", "--output", self.patch, *flags)
        assert done.stdout, done.stderr
        return json.loads(done.stdout) | {"exit": done.exit_code}


def crowded(folder, model=None, *, ask=FACTS, **settings):
    """Three look-alikes outrank each hard fact."""
    agent = Agent(folder, model, **settings)
    for thing in FACTS:
        agent.store("ada", f"{fact(thing)} {AFTERTHOUGHT}" if thing in HARD else fact(thing))
        for filler in ("today", "again", "twice") if thing in HARD else ():
            agent.store("ada", f"I called about my {thing} {filler}.")
    for thing in ask:
        agent.ask("ada", thing)
    return agent.save()


def forgetful(folder, model=None, **parameters):
    agent = Agent(folder, model)
    for thing in FACTS:
        agent.hear("ada", fact(thing), **parameters)
    for thing in FACTS:
        agent.ask("ada", thing)
    return agent.save()
