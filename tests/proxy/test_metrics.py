"""`/metrics`, read with Prometheus's own parser."""

import json
import os
import resource
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.cli.test_serve import living
from tests.proxy.wire import CHUNKED, closed_port, connect, eventually, recorded
from tests.support.proxy import report, running_proxy


@pytest.fixture
def proxy(upstream, tmp_path):
    routes = {"up": upstream.url, "dead": f"http://127.0.0.1:{closed_port()}"}
    with running_proxy(tmp_path / "memtap.db", routes) as proxy:
        yield proxy


def scrape(proxy):
    """Each sample's value, by its name and the values of its labels."""
    with connect(proxy.ui_port) as scraper:
        head, body = scraper.call(b"/metrics")
    assert head.get(b"content-type").startswith(b"text/plain; version=0.0.4")
    samples = [sample for family in text_string_to_metric_families(body.decode()) for sample in family.samples]
    return {" ".join([sample.name, *sample.labels.values()]): sample.value for sample in samples}


def test_calls_are_counted_by_route_and_outcome_and_timed(proxy, client, upstream):
    for target in (b"/up/a", b"/up/b", b"/dead/c", b"/unknown"):
        client.call(target)
    upstream.runs(lambda peer, head: peer.send(CHUNKED))
    client.ask(b"/up/open")
    client.head()

    metrics = scrape(proxy)

    assert {name: value for name, value in metrics.items() if name.startswith("memtap_relayed") and value} == {
        "memtap_relayed_total complete up": 2,
        "memtap_relayed_total unreachable dead": 1,
    }
    assert (metrics["memtap_open_calls"], metrics["memtap_dropped_total"]) == (1, 0)
    assert metrics["memtap_added_latency_seconds_count"] == metrics["memtap_added_latency_seconds_bucket +Inf"] == 3
    assert metrics["memtap_added_latency_seconds_sum"] > 0


def test_calls_are_pending_first_for_the_journal_and_then_for_the_graph(proxy, client):
    with closing(sqlite3.connect(proxy.db)) as journal, closing(sqlite3.connect(f"{proxy.db}.graph")) as graph:
        journal.execute("BEGIN IMMEDIATE")
        graph.execute("BEGIN IMMEDIATE")
        client.call(b"/up/a", bytes(5000))
        client.call(b"/up/b")
        metrics = scrape(proxy)
        assert (metrics["memtap_pending journal"], metrics["memtap_queue_bytes"] > 5000) == (2, True)

        journal.rollback()
        eventually(lambda: scrape(proxy).get("memtap_pending graph") == 2)
        metrics = scrape(proxy)
        assert (metrics["memtap_pending journal"], metrics["memtap_queue_bytes"]) == (0, 0)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="Only Linux can limit another process")
def test_calls_that_the_disk_has_no_room_for_are_counted_as_dropped_at_once(proxy, client):
    [recorder] = living(proxy.process.pid, "record")
    _, ceiling = limits = resource.prlimit(recorder, resource.RLIMIT_FSIZE)
    resource.prlimit(recorder, resource.RLIMIT_FSIZE, (1, ceiling))
    assert [client.call(b"/up/lost")[0].status for _ in range(3)] == [200] * 3
    eventually(lambda: scrape(proxy)["memtap_dropped_total"] == 3)

    resource.prlimit(recorder, resource.RLIMIT_FSIZE, limits)
    client.call(b"/up/kept")
    assert proxy.stop() == 0
    status = report("status", db=proxy.db)
    assert (status["exchanges"], status["dropped"]) == (1, 3)


def test_a_restart_of_the_recorder_is_counted(proxy, client):
    [recorder] = living(proxy.process.pid, "record")
    os.kill(recorder, signal.SIGKILL)
    client.call(b"/up/after")
    recorded(proxy, "/after")
    assert scrape(proxy)["memtap_recorder_restarts_total"] == 1


def test_findings_are_those_of_check_and_every_metric_is_documented(proxy, client, upstream):
    # A write of three numbers to a collection of four, which Qdrant acknowledges and drops.
    upstream.replies(b'{"result": true, "status": "ok"}')
    client.call(b"/up/collections/notes", b'{"vectors": {"size": 4, "distance": "Cosine"}}', method=b"PUT")
    upstream.replies(b'{"result": {"operation_id": 1, "status": "acknowledged"}, "status": "ok"}')
    points = {"points": [{"id": 1, "vector": [0.1, 0.2, 0.3], "payload": {"data": "Keeps bees", "user_id": "ada"}}]}
    client.call(b"/up/collections/notes/points?wait=false", json.dumps(points).encode(), method=b"PUT")
    report("status", "--wait", db=proxy.db)

    metrics = eventually(lambda: (found := scrape(proxy)).get("memtap_findings M5") and found)

    assert [value for name, value in metrics.items() if name.startswith("memtap_findings ")] == [0] * 4 + [1] + [0] * 13
    page = (Path(__file__).parents[2] / "docs" / "metrics.md").read_text()
    names = {name.split()[0].removesuffix("_bucket").removesuffix("_count").removesuffix("_sum") for name in metrics}
    assert [name for name in names if name.startswith("memtap_") and f"`{name}`" not in page] == []
