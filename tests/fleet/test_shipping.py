"""From an outbox to the store: once, whole, and redacted."""

from contextlib import closing
from unittest.mock import patch

import httpx
import pytest
from memtap.errors import InputError, StoreDownError, StoreError
from memtap.model import Gap, now
from memtap.recorder.fleet.admission import admit_all
from memtap.recorder.fleet.shipper import Shipper
from memtap.recorder.fleet.sidecar import MARGIN, Sidecar
from memtap.recorder.policy import Policy, Redaction
from memtap.recorder.redaction.schemes import scheme_of
from memtap.store.outbox import Began, Outbox, begin

from tests.fleet.senders import graph_of
from tests.fleet.test_outage import ask
from tests.support.fake_openai import FakeOpenAI
from tests.support.proxy import report, running_proxy
from tests.support.residue import residue

KEY = {"MEMTAP_REDACTION_KEY": "0123456789abcdef" * 4}


def test_a_batch_whose_receipt_was_lost_is_not_shipped_twice(shared, sender, calls, single):
    fleet, only = shared.journal.fleet, sender().enlist()
    only.see(calls)

    def ship_and_hang_up(*arguments, ship=fleet.ship):
        ship(*arguments)
        raise StoreDownError

    with patch.object(fleet, "ship", ship_and_hang_up), pytest.raises(StoreDownError):
        only.ship()
    assert only.outbox.count_calls() == len(calls)
    only.stop()

    assert fleet.arrivals.count() == len(calls)
    assert graph_of(shared) == single


def test_a_call_that_two_recorders_were_handed_is_kept_once(shared, sender, calls, single):
    for each in (sender().enlist(), sender().enlist()):
        each.see(calls)
        each.stop()

    assert (graph_of(shared), shared.journal.gaps()) == (single, [])


def test_what_a_store_has_lost_since_it_was_shipped_becomes_a_gap(postgres, shared, sender, calls):
    only, schema = sender().enlist(), shared.journal.path.name
    only.see(calls[:5])
    only.ship()
    postgres.rows(f"DELETE FROM {schema}.arrivals; DELETE FROM {schema}.sidecars")  # As from an older backup.
    only.see(calls[5:8])
    only.stop()

    admit_all(shared.journal)

    assert (shared.journal.count(), [gap.reason for gap in shared.journal.gaps()]) == (3, ["write_failed"])


def test_a_parcel_that_cannot_be_opened_does_not_hold_up_the_rest(postgres, shared, sender, calls):
    (only := sender().enlist()).see(calls[:5])
    only.stop()
    postgres.rows(f"UPDATE {shared.journal.path.name}.arrivals SET record = 'damaged' WHERE n = 3")

    admit_all(shared.journal)

    assert (shared.journal.count(), shared.status().dropped) == (4, 1)


def test_no_sidecar_ships_less_redacted_calls_than_the_store_has(shared, sender, calls, monkeypatch):
    def redacting(*detectors, key=KEY["MEMTAP_REDACTION_KEY"]):
        monkeypatch.setenv("MEMTAP_REDACTION_KEY", key)
        return sender(redaction=scheme_of(Redaction(detectors)))

    plain = sender().enlist()
    plain.see(calls[:2])
    redacting("email", "phone").enlist()
    redacting("phone", "email").enlist()

    with pytest.raises(InputError, match="--redact email,phone"):
        plain.ship()
    with pytest.raises(InputError, match="--redact phone"):
        redacting("email").enlist()
    with pytest.raises(InputError, match="another key"):
        redacting("email", "phone", key="fedcba9876543210" * 4).enlist()
    assert (shared.pending(), plain.outbox.count_calls(), len(shared.journal.redactions.all())) == (0, 2, 1)


def test_calls_are_redacted_in_the_outbox_and_on_the_server(postgres, store, tmp_path):
    address, flags = "ada.lovelace@example.org", [f"--outbox={tmp_path}", "--redact=email"]
    with FakeOpenAI() as model, postgres.stopped(), httpx.Client(verify=False) as client:
        with running_proxy(store, {"llm": model.url}, args=flags, env=KEY) as sidecar:
            ask(client, sidecar, f"Write to {address} about the marmalade.")
        assert address.encode() in model.calls[0][0].body
    assert [found.split(": ")[1] for found in residue(tmp_path, [address, "marmalade"])][:1] == ["'marmalade'"]
    assert residue(tmp_path, [address]) == []

    assert report("fleet", "ship", flags[0], db=store) == {"shipped": 1, "problems": []}

    [operation] = report("ops", db=store)
    shown = str(report("show", operation["id"], db=store))
    assert ("marmalade" in shown, address in shown) == (True, False)
    assert report("status", db=store)["redaction"]["detectors"] == ["email"]


def test_a_sidecar_that_cannot_write_its_outbox_promises_nothing_more(store, tmp_path, calls):
    with Sidecar(store, Policy(outbox=str(tmp_path))) as sidecar:
        promised = sidecar._promised
        with patch.object(Outbox, "append", side_effect=StoreError), pytest.raises(StoreError):
            sidecar.append(calls[:1])
        sidecar.end_batch(None)
        assert sidecar._promised == promised

        sidecar.append([Gap(promised, now(), "write_failed", 1)])
        sidecar.end_batch(None)
        assert sidecar._promised > promised


def test_a_damaged_outbox_does_not_hold_up_the_next_sidecar(shared, sender, tmp_path, calls, caplog):
    (dead := sender()).see(calls[:40])
    dead.shipper.close()
    whole = dead.outbox.path.read_bytes()
    dead.outbox.path.write_bytes(whole[: 5 * 4096].ljust(len(whole), b"x"))

    with Sidecar(shared.journal.path, Policy(outbox=str(dead.outbox.path.parent))) as sidecar:
        sidecar.append(calls[40:42])

    assert shared.pending() == 2


def test_a_sidecar_that_died_before_any_call_has_a_run_that_ends(shared, tmp_path):
    with closing(Shipper(begin(tmp_path, str(shared.journal.path), None), is_left_behind=False)) as dead:
        dead.outbox.append([(moment := now(), Began(dead.outbox.label.sidecar, moment))], moment - MARGIN, None, 0)

    report("fleet", "ship", f"--outbox={tmp_path}", db=shared.journal.path)
    admit_all(shared.journal)

    [(began, stopped, _)] = shared.journal.runs()
    assert began <= stopped


def test_shipping_a_retired_sidecars_outbox_does_not_lengthen_its_gap(shared, sender, calls):
    fleet, dead = shared.journal.fleet, sender().enlist()
    dead.see(calls[:3])
    dead.shipper.close()
    assert fleet.retire(*fleet.sidecars())
    [before] = shared.journal.gaps()

    report("fleet", "ship", f"--outbox={dead.outbox.path.parent}", db=shared.journal.path)
    admit_all(shared.journal)

    assert [gap.ended_at for gap in shared.journal.gaps()] == [before.ended_at]


def test_a_sidecar_starts_and_ships_after_the_workers_were_upgraded(postgres, shared, tmp_path):
    store = shared.journal.path
    postgres.rows(f"UPDATE {store.name}_graph.stamp SET version = version + 1")
    with (
        FakeOpenAI() as model,
        httpx.Client(verify=False) as client,
        running_proxy(store, {"llm": model.url}, args=[f"--outbox={tmp_path}"]) as sidecar,
    ):
        ask(client, sidecar, "Is this shipped?")

    assert shared.journal.fleet.arrivals.count() == 1
