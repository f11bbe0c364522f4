"""A key and ill-meant text go through the real proxy, and then through every format."""

import json
import math
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from memtap.model import Hit, Search

from tests.export.support import by_operation, exported, records, spans_in, strict_json, values
from tests.export.test_graphs import in_networkx, in_smartcomment, needs_smartcomment
from tests.interceptors.wire import completion, turns
from tests.support.recording import Recording
from tests.support.traffic import STORE

KEY = "sk-proj-Zq81vXw93LmT5pRa7BcD2eFg4HjK6nYs"
HOSTILE = '</data>]]><script>&amp;" \x00\x1b[2J\r\x7f\x85\x9b\u2028\u202e\uffff \ud800 é😀'
RECORDED = HOSTILE.replace("\ud800", "\ufffd")
DRIVES_A_TERMINAL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u202e]")


class Backend(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        points = [{"id": HOSTILE, "score": math.nan, "payload": {"data": HOSTILE, "user_id": HOSTILE}}]
        status, reply = {
            "/v1/chat/completions": (200, completion(f"{HOSTILE} {KEY}")),
            "/v1/embeddings": (401, {"error": {"message": f"Incorrect key {KEY} {HOSTILE}"}}),
            "/collections/notes/points/search": (200, {"status": "ok", "result": points}),
        }[self.path.partition("?")[0]]
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    recording = Recording(tmp_path_factory.mktemp("hostile"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Backend) as backend:
        threading.Thread(target=backend.serve_forever, args=(0.01,), daemon=True).start()
        with recording.proxy(backend=f"http://127.0.0.1:{backend.server_port}") as proxy:
            messages = turns(("system", f"Use {KEY}"), ("user", HOSTILE))
            for path, request in {
                "/collections/notes/points/search": {"vector": [0.5, 0.5], "limit": 3},
                "/v1/chat/completions": {"model": HOSTILE, "seed": 2**63, "messages": messages},
                "/v1/embeddings": {"model": "small", "input": HOSTILE},
            }.items():
                headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json"}
                httpx.post(f"{proxy.url('backend')}{path}?key={KEY}", content=json.dumps(request), headers=headers)
        backend.shutdown()
    assert [operation["kind"] for operation in recording.ops()] == ["retrieve", "generate", "embed"]
    return recording.db


@pytest.mark.parametrize("format_", ["otlp", "jsonl", "graphml", "smartcomment"])
def test_no_format_holds_the_key_or_drives_a_terminal(hostile, format_):
    data = exported(hostile, format_)
    assert b"Incorrect key" in data
    assert KEY[8:].encode() not in data
    assert format_ == "otlp" or not DRIVES_A_TERMINAL.search(data.decode())


def test_json_lines_keep_every_character(hostile):
    search, answer, _ = records(hostile, "operation")
    assert answer["detail"]["messages"][1]["text"] == RECORDED
    assert [(hit["text"], hit["score"]) for hit in search["hits"]] == [(RECORDED, None)]


def test_graphml_spells_out_control_characters(hostile):
    spelled = r'</data>]]><script>&amp;" \x00\x1b[2J\r\x7f\x85\x9b\u2028\u202e\uffff' + " \ufffd é😀"
    graph = in_networkx(hostile)
    [memory] = (node for _, node in graph.nodes(data=True) if node["kind"] == "memory")
    assert (len(graph), memory["text"]) == (4, spelled)


def test_spans_keep_every_character_but_nul(hostile):
    search, answer, _ = map(values, by_operation(spans_in(exported(hostile, "otlp"))).values())
    assert search["retrieval.documents.0.document.content"] == answer["input.value"] == RECORDED.replace("\0", r"\x00")
    assert strict_json(search["gen_ai.memory.records"])[0]["content"] == RECORDED


@needs_smartcomment
@pytest.mark.filterwarnings("ignore:`matplotlib` is required")
def test_smartcomment_draws_it_as_text(hostile):
    from smartcomment.analysis.visualization.graphviz import to_dot

    graph = in_smartcomment(hostile).to_runtime_graph()
    drawing = to_dot(graph.nodes, graph.edges, max_str_len=500)
    assert "&lt;script&gt;" in drawing
    assert "<script>" not in drawing
    assert not DRIVES_A_TERMINAL.search(drawing + graph.to_markdown())


def test_scores_that_are_not_finite_are_left_out_even_if_a_plugin_recorded_them(db, traffic):
    search = traffic.add("retrieve", Search(STORE, (Hit("a", "A", math.nan), Hit("b", "B", math.inf))))
    assert [hit["score"] for hit in records(db, "operation")[0]["hits"]] == [None, None]
    assert [score for *_, score in in_networkx(db).edges(data="score")] == [None, None]
    edges = strict_json(exported(db, "smartcomment"))["data"]["edges"]
    assert [edge["metadata"]["score"] for edge in edges[1:]] == [None, None]
    span = values(by_operation(spans_in(exported(db, "otlp")))[search])
    assert not any(name.endswith(".score") for name in span)
    assert [record.get("score") for record in strict_json(span["gen_ai.memory.records"])] == [None, None]
