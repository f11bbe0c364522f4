"""The commands, the API and the UI on a shared store."""

import json

import pytest
from click.testing import CliRunner
from memtap import api
from memtap.cli.main import cli
from memtap.model import SECOND
from memtap.store import Replies

from tests.fleet.senders import Sender
from tests.fleet.test_order import let_time_pass
from tests.retention.support import HOUR, MINUTE, UNSURE, World, tell
from tests.support.postgres import PASSWORD
from tests.support.proxy import memtap
from tests.support.residue import residue
from tests.support.web import Api, served
from tests.web.test_every_view import VIEWS

ADAS = ["Trondheim", "Munkholmen"]


@pytest.fixture
def world(store, tmp_path):
    """Its calls come by way of a sidecar, so that they pass through every table."""
    world = World(tmp_path, store)
    world.ada, bob = world.user("ada"), world.user("bob")
    tell(world.ada, "I have moved to Trondheim.", "User lives in Trondheim")
    _, world.wrong = world.ada.answer("Does the ferry go to Munkholmen from where I live?", UNSURE)
    tell(bob, "I keep bees in Larchway.", "User keeps bees in Larchway")
    sidecar = Sender(world.journal, tmp_path / "outbox").enlist()
    sidecar.see(sorted((call for agent in world._agents for call in agent.take()), key=lambda call: call.ended_at))
    sidecar.stop()
    world.settle()
    with world.recording:
        yield world


def invoke(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def test_forget_leaves_nothing_of_the_user_in_the_servers_tables_or_their_files(world):
    Replies(world.db).put("request", b"The ferry goes to Munkholmen.")
    assert {place.split(": ")[1] for place in residue(world.db, ADAS) if "file of" in place} == set(map(repr, ADAS))

    outcome = world.report("forget", "--user", "ada", "--yes")

    assert (outcome["complete"], residue(world.db, ADAS)) == (True, [])
    assert "write-ahead log" in str(outcome["beyond_reach"])
    assert {text for _, _, text, _ in world.beliefs()} == {"User keeps bees in Larchway"}


def test_forget_is_not_complete_while_a_sidecar_is_silent_or_a_reader_sees_the_past(
    postgres, world, tmp_path, monkeypatch
):
    silent = Sender(world.journal, tmp_path / "outbox").enlist()
    let_time_pass(postgres, world.db)
    monkeypatch.setattr("memtap.store.postgres.engine.LOCK_WAIT_SECONDS", 0.05)
    with world.graph.snapshot():
        world.graph.operations.count()
        held = invoke("forget", "--user=ada", "--yes", f"--db={world.db}")
    assert held.exit_code == 1
    assert "can still see the recording as it was" in held.stdout
    assert "has shipped nothing since" in held.stdout

    silent.stop()
    assert (world.report("forget", "--user", "ada", "--yes")["complete"], residue(world.db, ADAS)) == (True, [])


def test_retention_removes_old_calls_and_keeps_the_beliefs(world):
    beliefs = world.beliefs()
    world.wait(HOUR)

    assert world.prune(max_age=MINUTE).removed > 0

    assert (world.beliefs(), world.holds(world.wrong), residue(world.db, ["Munkholmen"])) == (beliefs, False, [])


def test_a_size_limit_takes_the_oldest_calls_and_none_for_dead_rows(world):
    empty, talker = world.recording.size(), world.user("cleo", width=1536)
    answers = [talker.answer(talker.talker.question(), UNSURE)[1] for _ in range(60)]
    world.wait(HOUR)
    limit = int(world.recording.size() * 1.05)
    world.run("rebuild")
    assert world.recording.size() > limit
    assert world.prune(max_size=limit).removed == 0

    pruned = world.prune(max_size=(limit := (empty + world.recording.size()) // 2))

    kept = list(filter(world.holds, answers))
    assert (pruned.bytes_after <= limit, pruned.warnings) == (True, [])
    assert kept == answers[-len(kept) :] != answers


def test_a_token_opens_its_users_pages_and_no_others(world):
    secret = world.report("token", "create", "support", "--user", "ada", "--role", "admin")["token"]
    with served(world.db) as url, Api(url) as client:
        assert client.get("/api/answers").status_code == 401
        client.headers["Authorization"] = f"Bearer {secret}"
        pages = [client.get(view.path.format(operation=world.wrong)) for view in VIEWS]
        assert client.write("/feedback", operation="last", expected="Yes")["operation"] == world.wrong

    assert {page.status_code for page in pages} <= {200, 400, 403}
    text = "".join(page.text for page in pages)
    assert ("Trondheim" in text, "Larchway" in text) == (True, False)
    assert {entry["token"] for entry in world.report("token", "log")} == {None, "support"}


def test_the_python_api_and_compare_take_a_url(world, tmp_path):
    with api.open_recording(str(world.db)) as recording:
        assert [belief.text for belief in recording.beliefs("ada")] == ["User lives in Trondheim"]
    (cases := tmp_path / "cases.csv").write_text(f"operation,expected\n{world.wrong},Trondheim\n")

    done = invoke("report", "--json", f"--db={world.db}", f"--cases={cases}", f"--compare={world.db}={cases}")

    assert (done.exit_code, "named twice" in done.stderr) == (2, True)
    assert world.report("report", f"--cases={cases}")["recordings"] == [str(world.db)]


def test_the_fleet_is_listed_and_only_a_silent_sidecar_is_retired(postgres, shared, sender):
    db = f"--db={shared.journal.path}"
    ahead = sender(ahead=2 * SECOND).enlist()
    ahead.ship()
    assert "still being heard" in invoke("fleet", "retire", ahead.id[:8], db).stderr
    assert "No sidecar goes by" in invoke("fleet", "retire", "nobody", db).stderr
    assert {ahead.id[:8], "running", "+2.000"} < set(invoke("fleet", "list", db).stdout.split())

    let_time_pass(postgres, shared.journal.path)
    assert json.loads(invoke("fleet", "retire", ahead.id[:8], "--json", db).stdout) == {"retired": [ahead.id]}
    [listed] = json.loads(invoke("fleet", "list", "--json", db).stdout)["sidecars"]
    assert (listed["state"], listed["skew_seconds"]) == ("retired", 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("status --db={store}", "There is no recording in"),
        ("status --db=postgresql://memtap@{host}/absent", "Create it with `createdb`"),
        ("status --db=postgresql://guarded:wrong-{password}@{host}/postgres", "Cannot sign in"),
        ("status --db=postgresql://guarded:{password}@{host}/postgres?schema=public_", "There is no recording in"),
        ("status --db=postgresql://guarded:{password}@{host}/postgres?colour=red", "cannot use the URL"),
        ("status --db=postgresql://guarded:a/{password}@{host}/postgres", "MEMTAP_DB_PASSWORD"),
        ("status --db=postgresql://{host}/postgres?schema=Not-A-Name", "lower-case letters"),
        ("status --db=mysql://root:{password}@{host}/db", "cannot keep a recording in mysql"),
        ("encrypt --db={store}", "encrypts only files"),
        ("worker --db=memtap.db", "needs PostgreSQL"),
        ("import absent.db --db={store}", "no file absent.db"),
        ("fleet ship --outbox=absent --db={store}", "no folder absent"),
    ],
)
def test_a_mistake_is_named_and_no_password_is_shown(postgres, store, tmp_path, arguments, cause):
    filled = arguments.format(store=store, host=f"127.0.0.1:{postgres.port}", password=PASSWORD)

    done = memtap(*filled.split(), cwd=tmp_path)

    assert (done.returncode, cause in done.stderr, PASSWORD in done.stderr) == (2, True, False), done.stderr
