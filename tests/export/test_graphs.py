"""The two graph formats, read by the libraries that they are for."""

import io
import sys
from xml.etree import ElementTree

import networkx
import pytest
from memtap.model import Place, iso

from tests.export.support import exported, records, strict_json

needs_smartcomment = pytest.mark.skipif(sys.version_info < (3, 12), reason="smartcomment needs Python 3.12")


def in_networkx(db, *arguments):
    return networkx.read_graphml(io.BytesIO(exported(db, "graphml", *arguments)))


def in_smartcomment(db, *arguments):
    from smartcomment.runtime.network import ExecNetwork

    return ExecNetwork.import_graph(strict_json(exported(db, "smartcomment", *arguments)))


def selections(story):
    return [[], ["--user=bob"], ["--user=eve"], [story.answer], [f"--since={iso(story.asked_at)}"]]


def test_networkx_finds_the_operations_and_edges_of_any_selection(db, story):
    for selection in selections(story):
        graph = in_networkx(db, *selection)
        kinds = {node: kind for node, kind in graph.nodes(data="kind") if kind != "memory"}
        assert kinds == {operation["id"]: operation["kind"] for operation in records(db, "operation", *selection)}
        flows = {(a, b, d["evidence"]) for a, b, d in graph.edges(data=True) if d["label"] == "FLOWED_INTO"}
        assert flows == {(edge["from"], edge["to"], edge["evidence"]) for edge in records(db, "edge", *selection)}


def test_graphml_has_typed_values_and_a_memorys_way_to_a_search(db, story):
    graph = in_networkx(db)
    porto, lisbon = (node for node, memory in graph.nodes(data="memory") if memory == "home")
    assert graph.edges[story.home, porto] == {"label": "WROTE", "confidence": 1.0}
    assert graph.edges[porto, lisbon] == {"label": "BECAME"}
    assert graph.edges[lisbon, story.search] == {"label": "RETURNED_BY", "rank": 1, "score": 0.1}
    answer = graph.nodes[story.answer]
    assert answer["ok"] is True
    assert (answer["latency_ms"], answer["input"], answer["output"]) == (10.0, "Where do I live?", "In Lisbon.")


def test_graphml_keeps_the_rules_of_apocs_reader(db, story):
    """It reads once from the top, has keys either for nodes or for edges, and takes labels from attributes."""
    keys, nodes, labels = {"node": set(), "edge": set()}, set(), set()
    for element in ElementTree.fromstring(exported(db, "graphml")).iter():
        tag = element.tag.rpartition("}")[2]
        if tag == "key":
            keys[element.get("for")].add(element.get("id"))
        elif tag == "node":
            nodes.add(element.get("id"))
            labels.add(element.get("labels"))
        elif tag == "edge":
            assert {element.get("source"), element.get("target")} <= nodes
            labels.add(element.get("label"))
        if tag in keys:
            assert {data.get("key") for data in element} <= keys[tag]
    assert {":Operation:Retrieve", ":Memory", "FLOWED_INTO", "WROTE"} <= labels
    assert None not in labels


def test_one_id_in_two_collections_is_two_memories(db, traffic):
    for collection in ("notes", "documents"):
        traffic.write("ada", "1", f"In {collection}", place=Place("http://store.test", collection))
    assert {text for _, text in in_networkx(db).nodes(data="text") if text} == {"In notes", "In documents"}


@needs_smartcomment
def test_smartcomment_imports_any_selection(db, story):
    for selection in selections(story):
        kinds = {op.op_id: op.category for op in in_smartcomment(db, *selection).get_all_operations()}
        assert kinds == {operation["id"]: operation["kind"] for operation in records(db, "operation", *selection)}


@needs_smartcomment
def test_smartcomment_follows_an_answer_back_to_what_was_said(db, story):
    network, answer = in_smartcomment(db), f"output:{story.answer}@1"
    ancestors = {variable.value for variable in network.get_ancestors(answer)}
    assert {"Lives in Lisbon", "Lives in Porto\nLikes tea", "Where do I live?"} <= ancestors
    assert not any("Miso" in value for value in ancestors)
    assert [session.category for session in network.contributing_sessions(answer)] == ["add", "update", "turn"]

    first, _ = network.search_variables(category="memory", name_pattern=":home:")
    assert [version.value for version in network.get_versions(first.full_name)] == ["Lives in Porto", "Lives in Lisbon"]
    assert network.get_latest_variable(first.full_name).metadata["written_by"] == story.moved
    assert "In Lisbon." in network.bfs(first.full_node_id).to_markdown()
    assert {node.category for node in network.filter_by_operation(story.search).nodes} == {
        *("query", "vector", "memory", "hits")
    }


@needs_smartcomment
def test_smartcomment_takes_a_memory_that_no_call_wrote_and_that_came_back_twice(db, traffic):
    traffic.stores["old"] = ("Was there before", "ada")
    search = traffic.search("ada", "Anything?", ["old", "old"])
    network = in_smartcomment(db)
    assert sorted(s.category for s in network.contributing_sessions(f"output:{search}@1")) == ["outside", "search"]
