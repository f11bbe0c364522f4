"""A limited token sees nothing outside its scope, by any route or export."""

import re
from contextlib import contextmanager
from typing import get_args

import pytest
from memtap.attribution import checks
from memtap.export.formats import Format
from memtap.model import Feedback, Scope
from memtap.store import Recording
from memtap.store.grants import Grant
from memtap.store.scope import BLOT
from memtap.web import aside, endpoints
from memtap.web.app import routes_of
from memtap.web.credentials import Sessions
from memtap.web.masks import Mask
from memtap.web.options import Options

from tests.support.traffic import said
from tests.support.web import Api, served
from tests.web.clinic import ADA, BANKER, BOB, CYD, NURSE, Clinic
from tests.web.stories import SAID, dropped_fact

GRANTS = {
    "user": Grant("admin", (ADA,)),
    "agent": Grant("admin", None, (BANKER,)),
    "both": Grant("admin", (ADA,), (NURSE,)),
    "root": Grant(),
}
WITHOUT_DATA = {"/", "/healthz", "/api", "/api/openapi.json", "/openapi.json", "/sign-in", "/sign-out", "/static"}
"""Routes that are no endpoints, and so have no `Site` to read from."""
NOT_SUBJECTS = {"limit", "page", "answers_page", "step", "sample", "open", "note", "wrong", "session", "fate"}
NOT_SUBJECTS |= {"store", "collection", "name", "dry_run", "unattributed"}
"""Parameters that name nobody. The walk fills every other, and fails on one that it does not know."""


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    with Recording.open(tmp_path_factory.mktemp("clinic") / "memtap.db", create=True) as recording:
        made = Clinic(recording)
        made.tokens = {name: recording.journal.access.create(name, grant) for name, grant in GRANTS.items()}
        with served(recording.journal.path) as made.url:
            yield made


def client(clinic, name):
    api = Api(clinic.url)
    api.headers["Authorization"] = f"Bearer {clinic.tokens[name]}"
    return api


def is_within(grant, party):
    return all(ids is None or id in ids for ids, id in zip((grant.users, grant.agents), party, strict=True))


def foreign_to(clinic, grant):
    """Markers, ids and names. An agent's name is no secret from its own users' token, nor the reverse."""
    inside = [party for party in clinic.secrets if is_within(grant, party)]
    names = {name for party in clinic.secrets for name in party if name} - {name for p in inside for name in p}
    return names | {secret for party, own in clinic.secrets.items() if party not in inside for secret in own}


def requests(clinic, grant):
    """Each endpoint as JSON and as a page: bare, and with each parameter set to an id of each party in turn."""
    graph, parties = clinic.graph, list(clinic.ids)
    inside = [id for party in parties if is_within(grant, party) for id in clinic.ids[party]]
    outside = [clinic.flagged.get(party, clinic.ids[party][-1]) for party in parties if not is_within(grant, party)]
    answers = [id for id in inside if graph.operations.head(id).kind == "generate"]
    others = [*outside, graph.operations[outside[0]].request_id]
    memories, markers = [own[0] for own in clinic.memories.values()], ["pet", "bandicoot", "narwhal"]
    values = {
        **dict.fromkeys(("before", "since", "until", "at", "cause", "show"), outside[:1]),
        **dict.fromkeys(("backward", "whole", "flagged", "nobody", "plumbing", "unattributed"), ("true",)),
        **dict.fromkeys(("memory", "id"), (*memories, "bandicoot-misfiled")),
        **dict.fromkeys(("expected", "evidence", "claim"), ("User keeps a pet named Zoë",)),
        "user": [ADA, BOB, CYD],
        "agent": [NURSE, BANKER],
        "text": [*markers, outside[0]],
        "question": ["Is my bandicoot the last?", "Is my narwhal still well?"],
        "format": get_args(Format),
    }
    for each in endpoints.ALL:
        names = set(each.parameters.__struct_fields__) - NOT_SUBJECTS
        asks = [{name: value} for name in sorted(names - {"operation"}) for value in values[name]]
        if "operation" in names:
            # An export holds all of them. These pick a few, besides the answers that something leaked into.
            own = {"/operations/{operation}": inside[::-4], "/answers/{operation}/audit": answers[-9:]}.get(
                each.path, []
            )
            base = [{"operation": clinic.leaked if clinic.leaked in inside else answers[-1]} | ask for ask in asks]
            base = (base if "{" in each.path else base[::4]) or [{"operation": answers[-1]}]
            asks = [*(asks if "{" not in each.path else []), *base, *({"operation": id} for id in (*own, *others))]
            asks.append({"operation": "last"})
        for number, ask in enumerate([{}] * ("{" not in each.path) + asks):
            # A page is a template over the same JSON, so a fifth of them will do.
            for prefix in ["/api", *[""] * bool(each.page and (number % 5 == 0 or "id" in ask))]:
                yield each, prefix, ask


def walk(clinic, api, asked):
    """What came back from each route, less what the request itself had said."""
    feedback = clinic.recording.journal.feedback
    flags = feedback.flags()
    for each, prefix, ask in asked:
        rest = {name: value for name, value in ask.items() if f"{{{name}}}" not in each.path}
        how = {"json": rest} if each.method == "POST" else {"params": rest}
        if each.path == "/forget":
            rest["dry_run"] = True
        response = api.request(each.method, prefix + each.path.format(**ask), **how)
        if each.role == "feedback" and response.status_code == 200:
            id = response.json()["operation"]
            feedback.add(flags.get(id) or Feedback(id, 0, wrong=False))  # As it was, for the walks to come.
        assert response.status_code in (200, 400, 403, 404), (response.url, response.text)
        text = response.content.decode(errors="replace")
        is_echoed = response.status_code != 200 or not prefix or {"text", "user", "agent"} & set(ask)
        for echo in ask.values() if is_echoed else ():
            text = text.replace(echo, "")
        yield (each.method, prefix + each.path), ask, response.status_code, text


@pytest.mark.parametrize("name", ["user", "agent"])
def test_no_route_and_no_export_shows_anything_outside_the_scope(clinic, name):
    foreign, reached = foreign_to(clinic, GRANTS[name]), {}
    with client(clinic, name) as api:
        for route, ask, status, text in walk(clinic, api, requests(clinic, GRANTS[name])):
            assert [secret for secret in foreign if secret in text] == [], (route, ask)
            reached.setdefault(route, set()).add(status)
    routes = [route for route, _ in routes_of(Options(""), Sessions()) if route.path not in WITHOUT_DATA]
    assert set(reached) == {(method, route.path) for route in routes for method in route.methods - {"HEAD"}}
    never_answered = {path for (_, path), statuses in reached.items() if 200 not in statuses}
    assert never_answered - {"/api/forget"} == {"/api/blind-spots", "/blind-spots"}


def test_an_unlimited_token_finds_every_secret_and_one_limited_twice_finds_none(clinic):
    asked = [
        (e, p, ask) for e, p, ask in requests(clinic, GRANTS["both"]) if e.path == "/answers" or [*ask] == ["format"]
    ]
    with client(clinic, "root") as root, client(clinic, "both") as limited:
        found, seen = list(walk(clinic, root, asked)), " ".join(text for *_, text in walk(clinic, limited, asked))
    foreign, everything = foreign_to(clinic, GRANTS["both"]), " ".join(text for *_, text in found)
    assert {BOB, CYD, BANKER, "bandicoot", "capybara", "axolotl", "narwhal"} <= foreign
    assert [secret for secret in foreign if secret not in everything] == []
    assert ([secret for secret in foreign if secret in seen], "aardvark" in seen) == ([], True)
    for format in get_args(Format):
        assert any(ask == {"format": format} and "bandicoot" in text for _, ask, _, text in found)


def test_it_sees_all_that_is_its_own(clinic):
    with client(clinic, "user") as limited, client(clinic, "root") as root:
        exported = limited.get("/api/export").text
        own = [secret for party, secrets in clinic.secrets.items() if party[0] == ADA for secret in secrets]
        assert [secret for secret in own if secret not in exported] == []
        assert limited.read(f"/answers/{clinic.clean}/prompt") == root.read(f"/answers/{clinic.clean}/prompt")
        status, count = limited.read("/status"), len(clinic.ids[ADA, NURSE] + clinic.ids[ADA, BANKER])
        assert (status["operations"], status["exchanges"], status["unrecognised"]) == (count, count, 0)
        assert limited.read("/answers")["users"] == [ADA]
        assert limited.read("/answers/last")["turn"]["question"] == "When does the ward open?"


def test_what_is_outside_cannot_be_told_from_what_is_not_there(clinic):
    cases = [("/operations/{}", clinic.ids[BOB, NURSE][0]), ("/memory?id={}", "capybara-pet")]
    cases += [("/beliefs?user={}", BOB), ("/extractions?user={}", BOB), ("/answers?text={}", "bandicoot")]
    with client(clinic, "user") as api:
        for url, real in cases:
            there, absent = (api.get("/api" + url.format(name)) for name in (real, "nonesuch"))
            assert (there.status_code, there.text.replace(real, "nonesuch")) == (absent.status_code, absent.text)


def test_a_leak_is_shown_as_a_leak_without_its_words(clinic):
    with client(clinic, "user") as api:
        hits = api.read(f"/answers/{clinic.leaked}/prompt")
        findings = api.get("/api/findings").text
    assert [BLOT in str(hits), "aardvark" in str(hits), "(another user)" in str(hits)] == [True] * 3
    assert "(another user)" in findings


def test_work_in_a_child_process_is_confined_too(clinic, monkeypatch):
    monkeypatch.setattr(aside, "_QUICK", 0)
    with client(clinic, "user") as api:
        findings = api.get("/api/findings").text
    assert (BOB in findings, "(another user)" in findings) == (False, True)


def test_a_table_or_a_query_that_is_added_later_is_safe(traffic):
    dropped_fact(traffic, "maya")
    traffic.graph._db.run("CREATE TABLE diary AS SELECT 'maya' AS who")
    with Recording.open(traffic.recording.journal.path) as recording:
        recording.confine(Grant("admin", ("somebody else",)), Mask)
        for db in (recording.graph._db, recording.journal._db):
            views = [name for (name,) in db.rows("SELECT name FROM sqlite_temp_master")]
            assert not re.search("maya|inherit", str([db.rows(f"SELECT * FROM {view}") for view in views]))
        assert recording.graph._db.rows("SELECT * FROM diary") == []


@contextmanager
def mayas(traffic):
    token = traffic.recording.journal.access.create("maya", Grant("read", ("maya",)))
    with served(traffic.recording.journal.path) as url, Api(url) as api:
        api.headers["Authorization"] = f"Bearer {token}"
        yield lambda answer, **asked: api.write("/explain", operation=answer, **asked)


def test_a_verdict_is_the_usual_one_until_evidence_may_be_hidden(traffic):
    story, asked = dropped_fact(traffic), {"expected": "Something safe", "evidence": SAID}
    traffic.remember("omar", "I like risk.", risk="User likes risk")
    whole = traffic.explain(story.answer, **asked)
    with mayas(traffic) as explain:
        verdict = explain(story.answer, **asked)
        assert (verdict["stage"], verdict["confidence"], verdict["blind_spots"]) == ("extraction", whole.confidence, [])

        # The fact that she asks about was filed under nobody. It was not "never said".
        traffic.remember(None, "My sister lives in Oslo.", sister="User's sister lives in Oslo")
        _, answer = traffic.ask("maya", "Where does my sister live?", "No idea.", ["money"])
        verdict = explain(answer, expected="My sister lives in Oslo")
        assert (verdict["stage"], "outside the token's scope" in verdict["blind_spots"][0]) == ("undetermined", True)

        # The model did not make this up, although nothing that the token sees supports it.
        _, answer = traffic.ask("maya", "Do I like risk?", "You like risk.", ["risk"], filter=None)
        verdict = explain(answer, claim="User likes risk")
        assert (traffic.explain(answer, claim="User likes risk").stage, verdict["stage"]) == ("scope", "undetermined")


@pytest.mark.parametrize("hidden_as", [(Scope("maya", "librarian"), "stated"), (Scope("maya", "nurse"), "guessed")])
def test_a_call_that_is_hidden_is_not_found_missing(traffic, hidden_as):
    def rules(grant):
        with Recording.open(traffic.recording.journal.path) as recording:
            recording.confine(grant, Mask)
            return [finding.rule for finding in checks.check(recording.graph)]

    def credit(*, to, since=0):
        with traffic.graph.writing():
            for operation in list(traffic.graph.operations.newest(since=since)):
                traffic.graph.operations.set_scope(operation.id, *to)

    grant, own = Grant("read", ("maya",), ("nurse",)), (Scope("maya", "nurse"), "stated")
    traffic.create()
    traffic.remember("maya", "I keep a cat.", cat="User keeps a cat")
    traffic.begin_add("maya", said("I live in Oslo."), ["User lives in Oslo"])
    credit(to=own)
    assert rules(grant) == ["M4"]  # So far the write really is missing.
    written_at = traffic.now
    traffic.write("maya", "home", "User lives in Oslo")
    credit(to=hidden_as, since=written_at)
    assert rules(Grant()) == rules(grant) == []
