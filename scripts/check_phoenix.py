"""Sends a recording to a real Phoenix on loopback, and compares what its API gives back with the JSON Lines export.

python -m venv /tmp/phoenix && /tmp/phoenix/bin/pip install arize-phoenix 'opentelemetry-sdk<1.45'
.venv/bin/python scripts/check_phoenix.py /tmp/phoenix/bin/python --db memtap.db [--screenshots FOLDER]
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx

Json = dict[str, Any]

_MEMTAP = [sys.executable, "-P", "-m", "memtap"]
# Phoenix opens its gRPC port on every interface, and has no setting against that.
_SERVE = """
from phoenix.server import grpc_server, main
async def stay_closed(self): pass
grpc_server.GrpcServer.__aenter__ = stay_closed
main.main()
"""
_OFFLINE = {
    "PHOENIX_HOST": "127.0.0.1",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ENABLE_MCP_SERVER": "false",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
}
_SPAN_KINDS = {
    **dict.fromkeys(("generate", "extract", "summarize"), "LLM"),
    **dict.fromkeys(("write", "update", "delete"), "TOOL"),
    **dict.fromkeys(("retrieve", "read"), "RETRIEVER"),
    "embed": "EMBEDDING",
}
_PATIENCE_SECONDS = 400


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", help="a Python that has arize-phoenix")
    parser.add_argument("--db", default="memtap.db")
    parser.add_argument("--screenshots", type=Path, metavar="FOLDER", help="needs chromium on the PATH")
    arguments = parser.parse_args()

    records = map(json.loads, export(arguments.db, "jsonl").splitlines())
    operations = [record for record in records if record["type"] == "operation"]
    if not operations:
        sys.exit(f"{arguments.db} holds no operation to check. `memtap demo --no-ui --db FILE` records some.")
    with phoenix(arguments.python) as api:
        sent = json.loads(export(arguments.db, "otlp", "--endpoint", str(api.base_url), "--json"))["spans"]
        wait_for(lambda: len(list(spans_in(api))) >= sent, f"Phoenix to store {sent} spans")
        spans = list(spans_in(api))
        by_operation = {span["attributes"].get("memtap.operation.id"): span for span in spans}
        problems = [f"{o['id']}: {problem}" for o in operations for problem in compare(o, by_operation.get(o["id"]))]
        if arguments.screenshots:
            take_screenshots(api, spans, arguments.screenshots)
        version = api.get("/arize_phoenix_version").text
    traces = len({span["context"]["trace_id"] for span in spans})
    kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(span["span_kind"] for span in spans).most_common())
    print(f"Phoenix {version} holds {len(spans)} spans in {traces} traces: {kinds}.")
    print(*problems or [f"All {len(operations)} operations agree with the recording."], sep="\n")
    sys.exit(bool(problems))


def export(db: str, format_: str, *flags: str) -> bytes:
    command = [*_MEMTAP, "export", "--db", db, "--format", format_, *flags]
    return subprocess.run(command, stdout=subprocess.PIPE, env=clean_environment(), check=True).stdout


def clean_environment() -> dict[str, str]:
    """Without the caller's keys, projects and proxies."""
    diverting = ("OTEL_", "PHOENIX_", "HTTP_PROXY", "ALL_PROXY")
    return {name: value for name, value in os.environ.items() if not name.upper().startswith(diverting)}


@contextmanager
def phoenix(python: str) -> Generator[httpx.Client]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with (
        tempfile.TemporaryDirectory() as folder,
        open(Path(folder, "log"), "wb") as log,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as api,
    ):
        environment = clean_environment() | _OFFLINE | {"PHOENIX_PORT": str(port), "PHOENIX_WORKING_DIR": folder}
        server = subprocess.Popen([python, "-I", "-c", _SERVE, "serve"], env=environment, stdout=log, stderr=log)

        def is_up() -> bool:
            if server.poll() is not None:
                sys.exit(f"Phoenix did not start:\n{Path(log.name).read_text()}")
            return api.get("/healthz").is_success

        try:
            wait_for(is_up, "Phoenix to start")
            yield api
        finally:
            server.kill()
            server.wait()


def wait_for(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(httpx.HTTPError):
            if condition():
                return
        time.sleep(1)
    sys.exit(f"Waited in vain for {what}.")


def spans_in(api: httpx.Client) -> Iterator[Json]:
    query: Json = {"limit": 1000}
    while True:
        page = api.get("/v1/projects/memtap/spans", params=query).raise_for_status().json()
        yield from page["data"]
        if not page["next_cursor"]:
            return
        query["cursor"] = page["next_cursor"]


def compare(operation: Json, span: Json | None) -> Iterator[str]:
    if span is None:
        yield "Phoenix has no span for it"
        return
    detail = operation["detail"]
    expected = {"span_kind": _SPAN_KINDS[operation["kind"]], "status_code": "OK" if operation["ok"] else "ERROR"}
    expected["user.id"] = operation["user"]
    for position, hit in enumerate(detail.get("hits", ())):
        at = f"retrieval.documents.{position}.document"
        expected |= {f"{at}.id": hit["id"], f"{at}.content": hit["text"], f"{at}.score": hit["score"]}
    if expected["span_kind"] == "LLM":
        expected |= {"llm.model_name": detail["model"], "llm.token_count.prompt": detail["prompt_tokens"]}
        expected |= {f"llm.input_messages.{i}.message.content": m["text"] for i, m in enumerate(detail["messages"])}
        expected["llm.output_messages.0.message.content"] = detail["reply"] and detail["reply"]["text"]
    found = span | span["attributes"]
    for name, value in expected.items():
        if found.get(name) != value:
            yield f"{name} is {found.get(name)!r:.80}, not {value!r:.80}"


def take_screenshots(api: httpx.Client, spans: list[Json], folder: Path) -> None:
    from playwright.sync_api import sync_playwright

    project = api.get("/v1/projects/memtap").json()["data"]["id"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1600, "height": 1000}, locale="en-US")
        page.on("pageerror", lambda error: print(f"Phoenix's page failed: {error}", file=sys.stderr))
        page.set_default_timeout(120_000)
        page.route(lambda url: not url.startswith(str(api.base_url)), lambda route: route.abort())
        for kind, heading in (("RETRIEVER", "Documents"), ("LLM", "Messages")):
            of_kind = (span for span in spans if span["span_kind"] == kind)
            if span := max(of_kind, key=lambda span: len(span["attributes"]), default=None):
                path = f"/projects/{project}/traces/{span['context']['trace_id']}?selectedSpanNodeId={span['id']}"
                page.goto(str(api.base_url.join(path)))
                page.get_by_text(heading).filter(visible=True).first.wait_for()
                page.screenshot(path=folder / f"{kind.lower()}.png")


if __name__ == "__main__":
    main()
