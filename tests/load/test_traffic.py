"""The generated traffic is worth measuring with only if memtap reads and links it as it does the real thing."""

from itertools import islice

import pytest

from scripts.load.client import Load, run_load
from scripts.load.subject import Files, rows, running_memtap
from scripts.load.traffic import WORKLOADS, calls, episodes
from scripts.load.upstream import following, running_upstream
from scripts.load.wire import prepared

LINKS = """
SELECT s.kind, t.kind, count(DISTINCT t.n) FROM links
JOIN operations s ON s.n = source JOIN operations t ON t.n = target GROUP BY 1, 2
"""


@pytest.mark.parametrize("workload", WORKLOADS)
def test_a_seed_gives_the_same_calls_and_no_two_alike(workload):
    first = list(islice(calls(workload, seed=3), 60))
    assert first == list(islice(calls(workload, seed=3), 60))
    assert first != list(islice(calls(workload, seed=4), 60))
    assert len({call.request_body for call in first}) == 60


@pytest.mark.parametrize("workload", ["mem0", "mem0-base64", "mem0-chroma"])
def test_mem0_turns_are_linked_from_the_extraction_to_the_answer(workload, tmp_path):
    users, turns = 2, 6

    def traffic():
        return prepared(islice(episodes(workload, users=users), 1 + turns))

    files = Files(tmp_path)
    with running_upstream(following(traffic())) as (upstream, _), running_memtap(files, upstream) as memtap:
        run_load(memtap.target, traffic(), Load(connections=1, seconds=120))
        memtap.stop()
    status = files.status("--wait")
    assert (status["exchanges"], status["unrecognised"]) == (1 + 8 * turns, 0)
    linked = {(source, target): count for source, target, count in rows(files.graph, LINKS)}
    [(writes,)] = rows(files.graph, "SELECT count(*) FROM operations WHERE kind = 'write'")
    assert linked["extract", "write"] == linked["embed", "write"] == writes >= turns
    assert linked["embed", "retrieve"] == 2 * turns
    assert linked["retrieve", "generate"] == linked["retrieve", "extract"] == turns
    assert rows(
        files.graph, "SELECT count(DISTINCT prompt) FROM uses JOIN operations ON n = prompt WHERE is_answer"
    ) == [(turns - users,)]
    assert rows(files.graph, "SELECT count(*) FROM versions WHERE written_by IS NULL") == [(0,)]
