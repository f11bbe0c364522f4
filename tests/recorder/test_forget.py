"""`forget`: what goes, what stays for the others, and that no file keeps the words."""

import json
import os
import pty
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest
from click.testing import CliRunner
from memtap.attribution import explain
from memtap.cli.main import cli
from memtap.model import FORGOTTEN, SECOND, Feedback
from memtap.recorder.forgetting import forget as forgetting
from memtap.recorder.policy import Retention
from memtap.recorder.retention.pruning import prune
from memtap.store import Journal, Recording, Replies, database
from memtap.store.grants import Grant

from tests.interceptors.wire import completion, exchange, turns
from tests.support.journalled import append
from tests.support.proxy import MEMTAP, TIMEOUT
from tests.support.residue import free_pages, residue
from tests.support.web import Api, served

ADA, BOB = "ada-4711", "bob"
SECRET = "My therapist Zoë Quillfeather prescribes lithium."
MEMORY = "User's dentist is Okafor in Larchway"
WORDS = [SECRET, "Quillfeather", "lithium", "Okafor", "Larchway"]
DENTIST = "Who is my dentist?"
DONE = {"result": {"status": "completed"}}


def vector(text):
    return [0.5 + (hash(text) >> shift & 255) / 256 for shift in range(0, 64, 8)]


class Story:
    """An agent with notes in Qdrant. Only its store calls name their user, unless `by` does."""

    def __init__(self, folder):
        self.folder, self.db = folder, folder / "memtap.db"
        self.exchanges, self.points = [], []
        self.call("PUT /collections/notes", {"vectors": {"size": 8, "distance": "Cosine"}}, {"result": True})

    def call(self, line, request=None, response=None, *, by=None, **fields):
        headers = {"x-memtap-user": by} if by else {}
        self.exchanges.append(exchange(line, request, response, request_headers=headers, **fields))
        return f"x{len(self.exchanges) - 1:03}"

    def chat(self, *messages, reply="Noted.", by=None):
        return self.call("POST /v1/chat/completions", {"messages": turns(*messages)}, completion(reply), by=by)

    def embed(self, *texts):
        data = [{"index": n, "embedding": vector(text)} for n, text in enumerate(texts)]
        return self.call("POST /v1/embeddings", {"model": "small", "input": texts}, {"data": data})

    def store(self, *notes, by=None, **fields):
        """Each note is a user and a text."""
        self.embed(*(text for _, text in notes))
        for user, text in notes:
            payload = {"text": text, "user_id": user, "kind": "note"} | (fields if user == ADA else {})
            self.points.append({"id": f"memory-{len(self.points):08}", "vector": vector(text), "payload": payload})
        return self.call("PUT /collections/notes/points?wait=true", {"points": self.points[-len(notes) :]}, DONE, by=by)

    def ask(self, user, question, reply, *, filtered=True, history=()):
        self.embed(question)
        found = [point for point in self.points if not filtered or point["payload"]["user_id"] == user]
        hits = [{"id": p["id"], "score": 0.9 - n / 100, "payload": p["payload"]} for n, p in enumerate(found)]
        request = {"query": vector(question), "limit": 10, "with_payload": True}
        request |= {"filter": {"must": [{"key": "user_id", "match": {"value": user}}]}} if filtered else {}
        self.call("POST /collections/notes/points/query", request, {"result": {"points": hits}})
        notes = "Notes:\n" + "".join(f"- {point['payload']['text']}\n" for point in found)
        return self.chat(("system", notes), *history, ("user", question), reply=reply, by=user)

    def save(self):
        append(self.db, *self.exchanges)
        self.run("status", "--wait")
        return self

    def run(self, *words):
        return CliRunner().invoke(cli, [*words, "--db", str(self.db)], catch_exceptions=False)

    def forget(self, *flags, user=ADA):
        done = self.run("forget", "--user", user, "--json", *flags)
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    def erases(self, texts, *flags, user=ADA):
        before = residue(self.folder, texts)
        assert [text for text in texts if not any(place.endswith(repr(text)) for place in before)] == []
        outcome = self.forget(*flags, user=user)
        assert (residue(self.folder, texts), free_pages(self.db), outcome["complete"]) == ([], 0, True)
        return outcome

    def verdict(self, answer, expected):
        with Recording.open(self.db) as recording:
            verdict = explain(recording.graph, recording.graph.operations[f"{answer}.0"], expected=expected)
        return verdict.stage, verdict.cause and verdict.cause.id, verdict.confidence

    def get(self, id):
        with Journal.open(self.db) as journal:
            return journal.get(id)


@pytest.fixture
def story(tmp_path):
    made = Story(tmp_path)
    made.ask(ADA, SECRET, "Noted.")
    made.store((ADA, MEMORY))
    made.ask(BOB, "My dentist is Vesper.", "Noted.")
    made.store((BOB, "User's dentist is Vesper"))
    return made


def test_the_users_words_are_in_no_file_also_after_a_rebuild_and_others_verdicts_stand(story):
    wrong = story.ask(BOB, DENTIST, "Your dentist is Marlin.")
    before, bobs = story.save().verdict(wrong, "Vesper"), story.get(wrong)

    outcome = story.erases([*WORDS, ADA])

    assert outcome["removed"]["by_kind"] == {"embed": 2, "retrieve": 1, "generate": 1, "write": 1}
    assert (outcome["removed"]["memories"], outcome["rewritten"]["exchanges"]) == (1, 0)
    story.run("rebuild")
    assert residue(story.folder, [*WORDS, ADA]) == []
    assert (story.verdict(wrong, "Vesper"), story.get(wrong)) == (before, bobs)
    assert before[0] == "response"
    assert story.get("x000"), "the collection's description stays"


def stream(*pieces):
    events = (json.dumps({"choices": [{"index": 0, "delta": {"content": piece}}]}) for piece in pieces)
    return "".join(f"data: {event}\n\n" for event in (*events, "[DONE]")).encode()


THEIRS = {
    "a failed call": ("POST /v1/chat/completions", {"messages": turns(("user", SECRET))}, None, {"status": 500}),
    "an unrecognised call with their text": ("POST /moderate", {"input": f"Check: {SECRET.upper()}"}, None, {}),
    "an unrecognised call with their header": ("POST /speak", b"\xff\x00sound", None, {"by": ADA}),
    "their id in a path": (f"GET /profiles/{ADA}/avatar", None, {"size": 3}, {}),
    "their id in a query": (f"GET /orders?user_id={ADA}", None, [], {}),
    "their memory's history": ("GET /v1/memories/memory-00000000/history/", None, [], {}),
    "a stream": ("POST /relay", {"n": 1}, stream("My therapist Zoë Quill", "feather prescribes lith", "ium."), {}),
    "a cut request": ("POST /v1/embeddings", b'{"input": "' + SECRET.encode(), None, {"flaws": ("request_cut",)}),
    "an entity": (
        "PUT /collections/notes_entities/points",
        {
            "points": [
                {"id": 1, "payload": {"data": "Okafor", "user_id": ADA, "entity_type": "", "linked_memory_ids": []}}
            ]
        },
        DONE,
        {},
    ),
}


def test_calls_that_the_graph_credits_to_nobody_go_if_they_hold_a_mark_of_the_user(story):
    ids = {name: story.call(line, sent, got, **fields) for name, (line, sent, got, fields) in THEIRS.items()}
    story.save().erases([*WORDS, ADA])
    assert [name for name, id in ids.items() if story.get(id)] == []


def test_a_polled_event_goes_with_the_add_that_began_it(story):
    event = "6f1c2d9e-0000-4000-8000-1234567890ab"
    add = {"messages": turns(("user", "Hello")), "user_id": ADA}
    story.call("POST /v3/memories/add/", add, {"event_id": event, "status": "PENDING"})
    story.call(f"GET /v1/event/{event}/", None, {"status": "FAILED", "error": "Vermilion is too long"})
    story.save().erases([event, "Vermilion"])


def test_a_model_apis_own_field_for_the_user_counts_for_them_and_for_others(story):
    def chat(user, text):
        return story.call(
            "POST /v1/chat/completions", {"messages": turns(("user", text)), "user": user}, completion("Ok")
        )

    chat(ADA, "Book the ferry to Tobermory. Please bring a towel.")
    story.embed("Book the ferry to Tobermory.")
    anothers = chat("cyd", "Please bring a towel.")
    before = story.save().get(anothers)
    story.erases(["Tobermory"])
    assert story.get(anothers) == before


def test_an_embedding_that_another_user_took_from_a_cache_stays_as_their_query(story):
    story.ask(ADA, DENTIST, "Okafor.")
    story.embed = lambda *_: None
    wrong = story.ask(BOB, DENTIST, "Marlin.")
    before = story.save().verdict(wrong, "Vesper")
    story.erases(WORDS)
    assert story.verdict(wrong, "Vesper") == before
    assert DENTIST in story.run("ops", "--user", BOB, "--kind", "retrieve", "--grep", "Who is", "--json").stdout


def test_what_nobody_is_known_to_own_is_reported_and_goes_only_on_request(story):
    stray = story.chat(("user", "Is the ferry to Tobermory running?"))
    shared = story.chat(("user", "My dentist is Vesper."))
    story.ask(ADA, "My dentist is Vesper.", "Noted.")
    told = story.save().run("forget", "--user", ADA).stdout

    assert "Could not attribute 2 exchanges within their time: 2 generate." in told
    assert stray in told
    assert "Tobermory" in story.run("show", stray).stdout
    assert story.forget()["unattributed"]["ids"] == [stray, shared]
    with Journal.open(story.db) as journal:
        assert journal.omissions.of(None) == []

    outcome = story.erases(["Tobermory"], "--unattributed")

    assert outcome["users"][0]["status"] == "already_forgotten"
    assert outcome["removed"]["by_ground"] == {"unattributed": 2}
    with Journal.open(story.db) as journal:
        assert [[(o.reason, o.calls) for o in journal.omissions.of(u)] for u in (ADA, None)] == [
            [("forgotten", 8)],
            [("forgotten", 2)],
        ]


def test_a_leak_keeps_its_verdict_and_loses_its_words_wherever_it_went(story):
    leak = "That would be Okafor, over in Larchway."
    wrong = story.ask(BOB, DENTIST, leak, filtered=False)
    story.ask(BOB, "Book a visit.", "Booked with Okafor.", history=[("user", DENTIST), ("assistant", leak)])
    story.store((BOB, "Has a visit booked with Okafor"))
    story.ask("cyd", "I moved to Larchway.", "Noted.")
    before = story.save().verdict(wrong, "Vesper")
    with Journal.open(story.db) as journal:
        journal.feedback.add(Feedback(f"{wrong}.0", 1, expected="Vesper", claim="okafor", note=f"{ADA} said {SECRET}"))
        journal.feedback.add(Feedback("x003.0", 2, note="Wrong about the Tamarind"))

    outcome = story.erases([MEMORY, "Okafor", "over in Larchway", "Quillfeather", "Tamarind", ADA])

    assert before[0] == "scope"
    assert story.verdict(wrong, "Vesper") == before
    assert (outcome["removed"]["feedback"], outcome["rewritten"]["feedback"]) == (1, 1)
    assert residue(story.folder, ["I moved to Larchway."]), "what another user said stays theirs"
    with Journal.open(story.db) as journal:
        [flag] = journal.feedback.flags().values()
    assert flag.expected == "Vesper"
    assert flag.claim in story.get(wrong).response_body.decode().lower()


def test_a_leak_that_no_search_shows_is_found_by_its_text(story):
    wrong = story.chat(("system", f"Profile:\n{MEMORY}"), ("user", DENTIST), reply="Okafor", by=BOB)
    story.save().erases(WORDS)
    assert DENTIST.encode() in story.get(wrong).request_body


def test_a_reply_that_says_the_same_without_the_leak_stays(story):
    story.store((ADA, "User swims every day"))
    story.ask(BOB, "How often do I swim?", "every day", filtered=False)
    story.ask(BOB, "I run each day.", "Noted.")
    story.store((BOB, "User runs every day"))
    own = story.ask(BOB, "How often do I run?", "every day")
    before = story.save().get(own)
    story.erases(["swims every day"])
    assert story.get(own) == before


def test_a_batch_a_listing_and_a_drop_stay_for_the_others(story):
    theirs = "用户对花生严重过敏"
    batch = story.store((ADA, theirs), (BOB, "User sails a boat named Soot"), email="zq@example.org", hash="9f8e7d6c")
    listed = {"result": {"points": story.points, "next_page_offset": None}}
    story.call("POST /collections/notes/points/scroll", {"limit": 50, "with_payload": True}, listed)
    drop = story.call("DELETE /collections/notes", None, {"result": True}, by=ADA)
    story.points = []
    wrong = story.ask(BOB, "What is my boat named?", "I don't know.")
    before = story.save().verdict(wrong, "Soot")

    story.erases([*WORDS, "花生严重", "zq@example.org", "9f8e7d6c", ADA, json.dumps(vector(theirs))[1:40]])

    assert before[:2] == ("deletion", f"{drop}.0")
    assert story.verdict(wrong, "Soot") == before
    hers, his = (point["payload"] for point in json.loads(story.get(batch).request_body)["points"])
    assert (hers["user_id"].startswith(FORGOTTEN), hers["kind"]) == (True, "note")
    assert his == {"text": "User sails a boat named Soot", "user_id": BOB, "kind": "note"}


@pytest.mark.parametrize("leaving", [ADA, BOB])
def test_words_that_were_filed_under_the_wrong_user_are_their_speakers(story, leaving):
    said = "I keep a tortoise named Pumpernickel."
    story.ask(BOB, said, "Noted.")
    story.store((ADA, said))
    wrong = story.ask(BOB, "What is my tortoise named?", "I don't know.")
    before = story.save().verdict(wrong, "Pumpernickel")
    story.erases([*WORDS, ADA] if leaving == ADA else ["Pumpernickel"], user=leaving)
    assert before[0] == "scope"
    assert leaving == BOB or story.verdict(wrong, "Pumpernickel") == before


@pytest.mark.parametrize("user", ["1", "user", "ada", "user-1"])
def test_a_short_or_common_id_takes_nothing_that_only_looks_like_it(tmp_path, user):
    story = Story(tmp_path)
    story.store((user, MEMORY))
    story.store(("user-1-b", "User has 1 cousin in Canada"))
    lookalikes = [
        story.chat(("user", "Is 1 user in Canada on text-embedding-ada-002, or user-12?")),
        story.call("POST /pages", {"page": "1", "role": "user", "filter": {"key": "n", "match": {"value": "1"}}}),
        story.ask("user-1-b", "Where is my 1 cousin, user?", "In Canada."),
    ]
    named = story.call("POST /count", {"where": {"user_id": {"$in": [int(user) if user == "1" else user]}}})
    before = list(map(story.save().get, lookalikes))
    story.erases([MEMORY], user=user)
    assert (list(map(story.get, lookalikes)), story.get(named)) == (before, None)


def test_several_users_go_at_once_with_kept_replies_and_their_place_in_tokens(story):
    story.save()
    Replies(story.db).put("key", SECRET.encode())
    with Journal.open(story.db) as journal:
        journal.access.create("support", Grant("read", (ADA, "cyd")))
    outcome = story.erases([*WORDS, "Vesper", ADA], "--user", BOB)
    assert [person["status"] for person in outcome["users"]] == ["found", "found"]


def test_a_dry_run_and_an_unknown_user_change_nothing(story):
    planned = story.save().forget("--dry-run")
    unknown = story.run("forget", "--user", "Ada-471")
    assert (unknown.exit_code, unknown.stdout) == (0, f"The recording has no user 'Ada-471'. Did you mean {ADA!r}?\n")
    assert story.run("forget", "--user", " ").exit_code == 2
    assert (planned["complete"], planned["removed"]) == (False, story.erases(WORDS)["removed"])


def test_on_a_terminal_it_asks_first(story):
    leader, follower = pty.openpty()
    with open(leader, "wb", buffering=0) as keys, open(follower) as terminal:
        keys.write(b"n\n")
        command = [*MEMTAP, "forget", "--user", ADA, "--db", str(story.save().db)]
        done = subprocess.run(command, stdin=terminal, capture_output=True, text=True, timeout=TIMEOUT)
    assert (done.returncode, "Would remove 5 exchanges" in done.stderr) == (1, True)
    assert residue(story.folder, [SECRET])


DIES_AT = """
import os, sys
from memtap.cli.main import main
from memtap.recorder.forgetting import forget
from memtap.store import Graph, Journal
setattr({}, {!r}, lambda *_, **__: os._exit(9))
main()
"""


@pytest.mark.parametrize("step", [("Journal", "erase"), ("Graph", "replace_with"), ("forget", "scrub")], ids="".join)
def test_after_a_sudden_death_running_it_again_finishes(story, step):
    wrong = story.ask(BOB, DENTIST, "Okafor.", filtered=False)
    before = story.save().verdict(wrong, "Vesper")
    command = [sys.executable, "-P", "-c", DIES_AT.format(*step), "forget", "--user", ADA, "--db", str(story.db)]
    assert subprocess.run(command, stdin=subprocess.DEVNULL, timeout=TIMEOUT).returncode == 9
    assert story.forget()["complete"]
    assert (residue(story.folder, [*WORDS, ADA]), story.verdict(wrong, "Vesper")) == ([], before)


@pytest.mark.parametrize("suffix", ["", ".graph"])
def test_while_a_reader_holds_the_old_state_it_says_so_and_fails(story, monkeypatch, suffix):
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.05)
    with closing(database.Database(story.save().db.with_name(f"memtap.db{suffix}"), create=False)) as reader:
        with reader.snapshot():
            reader.value("SELECT count(*) FROM chunks")
            held = story.run("forget", "--user", ADA)
        assert (held.exit_code, "is still reading" in held.stdout) == (1, True)
        story.erases([SECRET])


def test_calls_that_arrive_meanwhile_are_not_passed_over_in_silence(story):
    @contextmanager
    def stage(name, length):
        if name == "Rewriting":
            story.chat(("user", "One more thing: Tobermory."), by=ADA)
            append(story.db, story.exchanges[-1])
        yield

    with Recording.open(story.save().db) as recording:
        assert forgetting.forget(recording, [ADA], stage=stage).problems == [
            "1 operation of the user arrived meanwhile."
        ]
    story.erases(["Tobermory"])


def test_the_copy_that_a_killed_encrypt_has_left_goes_too(story):
    dies = DIES_AT.format("__import__('memtap.store.conversion').store.conversion", "_flush")
    command = [sys.executable, "-P", "-c", dies, "encrypt", "--db", str(story.save().db)]
    environment = os.environ | {"MEMTAP_ENCRYPTION_KEY": os.urandom(32).hex()}
    before = set(story.folder.iterdir())
    assert subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, timeout=TIMEOUT).returncode == 9
    [copy] = (path for path in set(story.folder.iterdir()) - before if not path.name.endswith("-journal"))
    story.erases(WORDS)
    assert not copy.exists()


def test_a_user_whose_calls_retention_has_removed_is_still_known(story):
    story.ask("ada-4712", "Is the ferry to Tobermory running?", "It is.")
    stray = story.chat(("user", "Who else lives in Tobermory?"))
    with Recording.open(story.save().db) as recording:
        recording.journal.feedback.add(Feedback(f"{stray}.0", 1))
        prune(recording, Retention(max_age=SECOND))
    Replies(story.db).put("key", b"The ferry to Tobermory is running.")

    told = story.run("forget", "--user", "ada-4712").stdout

    assert "Retention has already removed the calls of 'ada-4712'." in told
    assert "Did you mean" not in told
    assert "filed under another user" in told
    assert Replies(story.db).get("key") is None
    assert story.erases(["Tobermory"], "--unattributed", user="ada-4712")["users"][0]["status"] == "pruned"


@pytest.mark.parametrize(("given", "other"), [("cyd-store", "cyd-header"), ("cyd-header", "cyd-store")])
def test_where_the_header_and_the_store_have_different_ids_it_names_the_other(story, given, other):
    story.store(("cyd-store", "User keeps a tortoise"), by="cyd-header")
    story.store((BOB, "User sails a boat"), by=ADA)
    assert story.save().forget("--dry-run")["users"][0]["similar"] == [], "one misfiled memory makes no alias"
    assert f"{given!r} may also go by {other!r}" in story.run("forget", "--user", given).stdout


def test_an_encrypted_recording(story, monkeypatch):
    monkeypatch.setenv("MEMTAP_ENCRYPTION_KEY", os.urandom(32).hex())
    story.save().erases([*WORDS, ADA])
    assert b"SQLite" not in story.db.read_bytes()


def test_over_the_api_only_an_administrator_of_that_user_may(story):
    grants = {"reader": Grant("read"), "bobs": Grant("admin", (BOB,)), "adas": Grant("admin", (ADA,))}
    stray = story.chat(("user", "Is the ferry running?"))
    with Journal.open(story.save().db) as journal:
        tokens = {name: {"Authorization": f"Bearer {journal.access.create(name, g)}"} for name, g in grants.items()}
    with served(story.db) as url, Api(url) as api:
        asked = [("reader", {}), ("bobs", {}), ("adas", {"unattributed": True})]
        refused = [api.post("/api/forget", json={"user": ADA} | more, headers=tokens[name]) for name, more in asked]
        api.headers.update(tokens["adas"])
        outcome = api.write("/forget", user=ADA)
    assert [response.status_code for response in refused] == [403, 403, 403]
    assert (outcome["complete"], outcome["unattributed"]["exchanges"], stray in str(outcome)) == (True, 1, False)
    assert residue(story.folder, [*WORDS, ADA]) == []
