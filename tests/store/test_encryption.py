"""A recording with a key: what its files give away, and what a wrong key, or a change of key, does to them."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest
import sqlcipher3
from click.testing import CliRunner
from memtap.cli.main import cli
from memtap.errors import InputError, KeyMismatchError, StoreBusyError, StoreError
from memtap.export.files import protect_recording
from memtap.model import Exchange, mint_id, now
from memtap.recorder import derive
from memtap.store import Recording, Replies, Rulings, cipher
from memtap.store.cipher import Key
from memtap.store.conversion import convert
from memtap.store.database import Database

from tests.support.residue import residue

KEY, OTHER = "5e" * 32, "c7" * 32
PLANTED = "My dialysis is at the Quarrendon clinic"
VARIABLE = "MEMTAP_ENCRYPTION_KEY"


@pytest.fixture
def use(monkeypatch):
    return lambda key: monkeypatch.setenv(VARIABLE, key) if key else monkeypatch.delenv(VARIABLE, raising=False)


def said(text):
    request = b'{"model": "m", "messages": [{"role": "user", "content": "%b"}]}' % text.encode()
    response = b'{"choices": [{"index": 0, "message": {"role": "assistant", "content": "Noted."}}]}'
    kind = {"content-type": "application/json"}
    return Exchange(
        id=mint_id(now()),
        started_at=now(),
        ended_at=now(),
        route="llm",
        upstream="http://llm.test",
        method="POST",
        target="/v1/chat/completions",
        request_headers=kind,
        request_body=request,
        status=200,
        response_headers=kind,
        response_body=response,
    )


def record(folder):
    """Every database of a recording, as a kill leaves them: with the newest rows still in the WALs."""
    live = folder / "live" / "memtap.db"
    live.parent.mkdir()
    with Recording.open(live, create=True) as recording, closing(Rulings(live)) as rulings:
        recording.journal.append([said(PLANTED)])
        derive.catch_up(recording)
        Replies(live).put("request", PLANTED.encode())
        rulings.put("question", "yes")
        shutil.copytree(live.parent, folder / "killed")
    shutil.rmtree(live.parent)
    return folder / "killed" / "memtap.db"


def files(db):
    return {path.name: path.read_bytes() for path in db.parent.iterdir()}


def contents(db):
    with Recording.open(db) as recording, closing(Rulings(db)) as rulings:
        kept = Replies(db).get("request"), rulings.get("question")
        return recording.status(), PLANTED.encode() in recording.journal.after(0)[1].request_body, kept


def is_whole(db):
    status, has_text, kept = contents(db)
    return (status.operations, status.pending, has_text, kept) == (1, 0, True, (PLANTED.encode(), "yes"))


def test_a_text_is_in_no_file_unless_one_has_the_key(tmp_path, use):
    use(KEY)
    db = record(tmp_path)
    places = {place.split()[0] for place in residue(db.parent, [PLANTED])}
    assert places == {"memtap.db", "memtap.db.graph", "memtap.db.replies"}
    use(None)
    assert files(db)["memtap.db-wal"]
    assert residue(db.parent, [PLANTED, "Quarrendon", "CREATE TABLE", "SQLite format", "llm.test"]) == []


@pytest.mark.parametrize(
    ("written", "given", "message"),
    [(KEY, OTHER, "key is wrong"), (KEY, None, "no key is set"), (None, KEY, "is not encrypted")],
    ids=["wrong", "missing", "needless"],
)
def test_a_key_that_does_not_suit_is_named_and_changes_no_byte(tmp_path, use, capfd, written, given, message):
    use(written)
    db = record(tmp_path)
    (db.parent / "memtap.db.rulings").unlink()
    before = files(db)
    use(given)
    for command in (["status"], ["rebuild"], ["ops"], ["serve", "--port=0", "--ui-port=0"]):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "environ", dict(os.environ))  # `serve` hands its policy down.
            result = CliRunner().invoke(cli, [*command, f"--db={db}"])
        assert (result.exit_code, message in result.output) == (2, True), result.output
        assert KEY not in result.output
    for write in (Replies(db).prepare, lambda: Rulings(db).put("question", "no")):
        with pytest.raises(StoreError, match=message):
            write()
    assert files(db) == before
    assert capfd.readouterr().err == ""
    use(written)
    assert contents(db)[0].operations == 1


@pytest.mark.parametrize(("written", "given"), [(KEY, None), (None, KEY)], ids=["encrypted", "plain"])
def test_no_journal_is_begun_beside_the_remains_of_another_kind(tmp_path, use, written, given):
    use(written)
    db = record(tmp_path)
    db.unlink()
    before = files(db)
    use(given)
    with pytest.raises(KeyMismatchError, match=r"memtap\.db\.graph.*delete it"):
        Recording.open(db, create=True)
    assert files(db) == before


def test_a_passphrase_is_stretched_once_and_as_sqlcipher_does_it(tmp_path, use):
    use("it's a pässphrase")
    cipher._stretched.cache_clear()
    db = record(tmp_path)
    assert is_whole(db)
    assert cipher._stretched.cache_info().misses == 1
    with closing(sqlcipher3.connect(f"{db}.graph")) as graph:
        graph.execute("PRAGMA key = 'it''s a pässphrase'")
        assert graph.execute("SELECT count(*) FROM operations").fetchall() == [(1,)]


def test_a_key_file_may_be_saved_by_any_editor(tmp_path, use, monkeypatch):
    use(KEY)
    db = record(tmp_path)
    use(None)
    (tmp_path / "key").write_text(f"{KEY.upper()}\r\n", "utf-16")
    (tmp_path / "memtap.toml").write_text('encryption_key_file = "key"')
    monkeypatch.setenv(f"{VARIABLE}_FILE", "")
    result = CliRunner().invoke(cli, ["status", f"--db={db}", f"--config={tmp_path / 'memtap.toml'}"])
    assert "The recording is encrypted." in result.output


def test_a_backup_is_made_as_the_docs_say_and_is_encrypted_too(tmp_path, use):
    use(KEY)
    db, copy = record(tmp_path), tmp_path / "copy.db"
    with closing(sqlcipher3.connect(db)) as journal:
        journal.execute(f"""PRAGMA key = "x'{KEY}'" """)
        journal.execute("VACUUM INTO ?", [str(copy)])
    with Recording.open(copy) as recording:
        assert (recording.journal.encrypted, recording.journal.count()) == (True, 1)


def test_a_graph_is_swapped_under_a_reader(tmp_path, use):
    use(KEY)
    db = record(tmp_path)
    with ExitStack() as stack:
        reader, graph, side = (
            stack.enter_context(closing(Database(db.with_name(f"memtap.db.{name}"), create=True)))
            for name in ("graph", "graph", "graph.next")
        )
        side.run("CREATE TABLE operations (id)")
        with reader.snapshot():
            assert reader.value("SELECT count(*) FROM operations") == 1
            graph.copy_from(side)
            assert reader.value("SELECT count(*) FROM operations") == 1
        assert reader.value("SELECT count(*) FROM operations") == 0


def test_a_changed_page_is_reported_as_damage(tmp_path, use):
    use(KEY)
    db = record(tmp_path)
    assert is_whole(db)
    data = bytearray(db.read_bytes())
    for page in range(4096, len(data), 4096):
        data[page + 100] ^= 1
    db.write_bytes(data)
    with pytest.raises(StoreError, match="damaged"):
        contents(db)


def test_opening_a_file_again_keeps_this_processs_locks(tmp_path, use):
    """Without them, another process that closes the file takes itself for the last, and deletes the WAL."""
    use(KEY)
    db = record(tmp_path)
    with Recording.open(db):
        Recording.open(db).close()
        other = "import sys; from memtap.store import Journal; Journal.open(sys.argv[1]).close()"
        subprocess.run([sys.executable, "-P", "-c", other, db], check=True)
        assert "memtap.db-wal" in os.listdir(db.parent)


def test_sqlcipher_is_not_imported_without_a_key(tmp_path):
    script = (
        "import sys; from memtap.store import Recording; Recording.open(sys.argv[1], create=True); print(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-P", "-c", script, tmp_path / "m.db"], capture_output=True, text=True)
    assert "sqlite3" in done.stdout
    assert "sqlcipher3" not in done.stdout


def test_an_export_is_not_written_over_an_encrypted_recording_or_a_side_file(tmp_path, use):
    use(KEY)
    db = record(tmp_path)
    with pytest.raises(InputError, match="is a database"):
        protect_recording(db, tmp_path / "another.db")
    for ending in (".graph.next", ".graph.next-wal", ".erase.lock", ".converting", ".graph.converting"):
        with pytest.raises(InputError, match="own files"):
            protect_recording(db.with_name(db.name + ending), db)
    protect_recording(db.with_name("memtap.db.jsonl"), db)


# Changing the key


def encrypt(db, *flags):
    return CliRunner().invoke(cli, ["encrypt", f"--db={db}", *flags])


def test_a_recording_is_encrypted_given_another_key_and_decrypted(tmp_path, use, monkeypatch):
    db = record(tmp_path)
    assert "No key is set" in encrypt(db).output
    use(KEY)
    assert encrypt(db).exit_code == 0
    assert is_whole(db)
    assert "Nothing to do" in encrypt(db).output
    use(None)
    assert residue(db.parent, [PLANTED, "CREATE TABLE"]) == []

    use(OTHER)
    before = files(db)
    assert "MEMTAP_OLD_ENCRYPTION_KEY" in encrypt(db).output
    assert files(db) == before
    monkeypatch.setenv("MEMTAP_OLD_ENCRYPTION_KEY", KEY)
    assert encrypt(db).exit_code == 0
    assert is_whole(db)

    assert '"encrypted": false' in encrypt(db, "--undo", "--json").output
    use(None)
    assert is_whole(db)
    with Recording.open(db) as recording:
        recording.journal.append([said("And on Fridays")])
        derive.catch_up(recording)
        assert recording.status().operations == 2
    assert {path.stat().st_mode & 0o777 for path in db.parent.iterdir()} == {0o600}


def test_a_recording_in_use_is_not_converted(tmp_path):
    db = record(tmp_path)
    holder = (
        "import sys; from memtap.store import Journal; held = Journal.open(sys.argv[1]); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-P", "-c", holder, db], **pipes) as process:
        process.stdout.readline()
        with pytest.raises(StoreBusyError, match="Stop the proxy"):
            convert(db, None, Key(KEY))
        process.communicate(b"\n")
    assert is_whole(db)


def test_a_conversion_that_is_killed_is_finished_by_the_next(tmp_path, use):
    db = record(tmp_path)
    dying = """if True:
        import os, pathlib
        replace = pathlib.Path.replace
        pathlib.Path.replace = lambda draft, to: os._exit(9) if to.name.endswith("graph") else replace(draft, to)
        from memtap.cli.main import main; main()"""
    use(KEY)
    assert subprocess.run([sys.executable, "-P", "-c", dying, "encrypt", f"--db={db}"]).returncode == 9
    with pytest.raises(KeyMismatchError, match="memtap encrypt"):
        Recording.open(db)
    assert [path.name for path in convert(db, None, Key(KEY))] == ["memtap.db.graph", "memtap.db"]
    assert is_whole(db)
    assert not list(db.parent.glob("*.converting"))


def test_another_programs_database_is_not_converted(tmp_path):
    with closing(Database(tmp_path / "shop.db", create=True)) as shop:
        shop.run("CREATE TABLE orders (n)")
    before = files(tmp_path / "shop.db")
    with pytest.raises(StoreError, match="not a memtap recording"):
        convert(tmp_path / "shop.db", None, Key(KEY))
    assert files(tmp_path / "shop.db") == before
