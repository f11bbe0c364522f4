"""`memtap import`."""

import json
import shutil

import pytest
from click.testing import CliRunner
from memtap.cli.main import cli
from memtap.model import END_OF_TIME, Feedback, Gap, Omission, now
from memtap.recorder.fleet import importing
from memtap.recorder.policy import Redaction
from memtap.recorder.redaction.schemes import declare
from memtap.store import Journal, Recording
from memtap.store.grants import Grant

from tests.fleet.senders import graph_of
from tests.fleet.test_shipping import KEY
from tests.support.journalled import documented
from tests.support.traffic import START


@pytest.fixture
def file(tmp_path):
    with Journal.open(tmp_path / "memtap.db", create=True) as journal:
        yield journal


def run_import(file, store):
    return CliRunner().invoke(cli, ["import", str(file.path), "--json", f"--db={store}"], catch_exceptions=False)


def copied(file, store):
    done = run_import(file, store)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)["copied"]


def test_everything_comes_along_and_nothing_twice(file, store, calls, single):
    with file.recording_run(["write"]):
        file.append([*calls, Gap(START, START + 1, "overflow", 2)])
    file.feedback.add(Feedback(f"{calls[2].id}.0", now(), expected="peanuts"))
    file.omissions.add([Omission("gone", "forgotten", START, 7)])
    file.mappings.save("memgram", documented("toml"))
    file.access.create("support", Grant("read", ("ada",)), None)

    assert (copied(file, store), copied(file, store)) == (len(calls), 0)

    def contents(journal):
        return (
            [journal.get(call.id) for call in calls],
            (journal.gaps(), journal.narrowings(), journal.feedback.all(), journal.omissions.of("gone")),
            (journal.mappings.read(), journal.access.tokens()),
        )

    with Recording.open(store) as shared:
        assert contents(shared.journal) == contents(file)
        assert (shared.pending(), shared.journal.edition, shared.complete_until()) == (0, 0, END_OF_TIME)
        assert graph_of(shared) == single


def test_an_import_that_broke_off_or_whose_file_grew_goes_on(file, store, calls, single, monkeypatch):
    def break_off(_done):
        raise KeyboardInterrupt

    file.append(calls[:-20])
    monkeypatch.setattr(importing, "BATCH", 10)
    with Journal.open(store, create=True) as journal, pytest.raises(KeyboardInterrupt):
        importing.copy_recording(file, journal, break_off)
    assert copied(file, store) == len(calls) - 30
    file.append(calls[-20:])
    assert copied(file, store) == 20

    with Recording.open(store) as shared:
        assert graph_of(shared) == single


def test_the_files_of_several_replicas_become_one_graph(tmp_path, store, calls, single):
    for replica in range(3):
        with Journal.open(tmp_path / f"{replica}.db", create=True) as file:
            file.append(calls[replica::3])
            copied(file, store)

    with Recording.open(store) as shared:
        assert (graph_of(shared), shared.journal.gaps()) == (single, [])


def test_calls_in_the_clear_are_kept_out_of_a_redacted_store(file, shared, calls, monkeypatch):
    monkeypatch.setenv(*next(iter(KEY.items())))
    declare(shared.journal, Redaction(("email",)))
    file.append(calls[:3])
    declare(file, Redaction(("email",)))

    refused = run_import(file, shared.journal.path)

    assert (refused.exit_code, "redacted less" in refused.stderr, shared.journal.count()) == (2, True, 0)


def test_a_redacted_file_makes_a_redacted_store(file, store, calls, monkeypatch):
    monkeypatch.setenv(*next(iter(KEY.items())))
    file.append(calls[:3])
    declare(file, Redaction(("email",)))
    monkeypatch.delenv(*KEY)

    assert (copied(file, store), copied(file, store)) == (3, 0)

    with Journal.open(store) as journal:
        assert journal.redactions.all() == file.redactions.all()


def test_a_run_that_went_on_after_an_import_is_extended_by_the_next(file, store, calls):
    with file.recording_run(["write"]):
        file.append(calls[:3])
        copied(file, store)
        file.append([Gap(START, START + 1, "overflow", 2)])
    copied(file, store)

    with Journal.open(store) as journal:
        assert (journal.narrowings(), journal.gaps()) == (file.narrowings(), file.gaps())


def test_files_that_began_as_copies_of_one_are_each_copied_whole(tmp_path, store, calls, single):
    with Journal.open(tmp_path / "seed.db", create=True) as seed:
        seed.append(calls[:6])
    for replica in range(2):
        with Journal.open(shutil.copy(seed.path, tmp_path / f"{replica}.db")) as file:
            file.append(calls[6 + replica :: 2])
            copied(file, store)

    with Recording.open(store) as shared:
        assert graph_of(shared) == single
