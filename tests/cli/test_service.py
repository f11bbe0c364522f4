"""`serve` and `ui` as services: their JSON log, and their variables."""

import json
import os
import re
import subprocess
import sys
from dataclasses import fields
from datetime import UTC, datetime

import httpx
import pytest
from memtap.cli.serve import serve
from memtap.cli.settings import Settings, load_settings, setting_variables
from memtap.cli.ui import ui
from memtap.cli.variables import is_known, misspelt

from tests.support.proxy import MEMTAP, memtap, running_proxy
from tests.support.source import ROOT, source_files

SERVICE_LINKS = {
    "MEMTAP_PORT": "tcp://10.96.0.7:8878",
    "MEMTAP_SERVICE_HOST": "10.96.0.7",
    "MEMTAP_SERVICE_PORT": "8878",
    "MEMTAP_SERVICE_PORT_METRICS": "8878",
    "MEMTAP_PORT_8878_TCP": "tcp://10.96.0.7:8878",
    "MEMTAP_PORT_8878_TCP_PROTO": "tcp",
    "MEMTAP_PORT_8878_TCP_PORT": "8878",
    "MEMTAP_PORT_8878_TCP_ADDR": "10.96.0.7",
    "MEMTAP_UI_PORT": "tcp://10.96.0.8:80",
    "MEMTAP_UI_SERVICE_HOST": "10.96.0.8",
    "MEMTAP_METRICS_PORT": "tcp://10.96.0.9:80",
}


def entries(log):
    lines = [json.loads(line) for line in log.splitlines()]
    for line in lines:
        assert line.keys() >= {"time", "level", "process", "pid", "message"}
        assert datetime.fromisoformat(line["time"]).tzinfo == UTC
    return lines


def test_every_process_of_serve_logs_json_and_stdout_keeps_its_line(tmp_path):
    (tmp_path / "patch.toml").write_text('[[prompt]]\nwhen = "Remember facts."\nappend = "Keep negations."')
    db, flags = tmp_path / "memtap.db", ["--log-format=JSON", f"--patch={tmp_path / 'patch.toml'}"]
    with running_proxy(db, {"self": "http://127.0.0.1:1"}, args=flags, env={"MEMTAP_MOED": "production"}) as proxy:
        db.rename(tmp_path / "moved.db")
        assert httpx.post(f"{proxy.url('self')}/v1/chat/completions", json={"q": "my diagnosis"}).status_code == 502
        assert proxy.stop() == 0
        assert proxy.process.stdout.read() == b""
        log = proxy.log()

    def said(words):
        return next(line for line in entries(log) if words in line["message"])

    assert said("listening")["url"] == f"http://127.0.0.1:{proxy.port}"
    assert said("listening")["process"] == "serve"
    assert said("Did you mean MEMTAP_MODE?")["variable"] == "MEMTAP_MOED"
    assert said("is unverified")["level"] == said("Cannot reach")["level"] == "warning"
    assert said("deleted or moved")["process"] == "record"
    assert "diagnosis" not in log


def test_the_banner_of_ui_is_a_line_of_the_log(traffic):
    command = [*MEMTAP, "ui", "--port=0", f"--db={traffic.recording.journal.path}"]
    environment = os.environ | {"MEMTAP_LOG_FORMAT": "json"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment) as process:
        first = process.stderr.readline()
        process.terminate()
        out, rest = process.communicate()
    assert out == b""
    assert entries(first + rest)[0]["process"] == "ui"
    assert entries(first)[0]["ui_url"].startswith("http://127.0.0.1:")


@pytest.mark.parametrize(
    ("arguments", "variables", "cause"),
    [
        (["serve", "--prot", "1", "--log-format", "json"], {}, "--prot"),
        (["serve"], {"MEMTAP_LOG_FORMAT": " Json ", "MEMTAP_MODE": "prod"}, "MEMTAP_MODE"),
        (["ui", "--config", "memtap.toml"], {"MEMTAP_PORT": "http"}, "MEMTAP_PORT"),
    ],
)
def test_a_start_that_fails_says_why_in_json(tmp_path, arguments, variables, cause):
    (tmp_path / "memtap.toml").write_text('log_format = "json"')
    done = memtap(*arguments, env=variables, cwd=tmp_path)
    [line] = entries(done.stderr)
    assert (done.returncode, done.stdout, line["level"]) == (2, "", "error")
    assert cause in line["message"]


def test_the_flag_wins_over_the_variable(tmp_path):
    done = memtap("ui", "--log-format=text", env={"MEMTAP_LOG_FORMAT": "json", "MEMTAP_REDAKT": "x"}, cwd=tmp_path)
    warning, error = done.stderr.splitlines()
    assert warning.startswith("memtap: Warning: MEMTAP_REDAKT is set")
    assert error.startswith("Error: There is no recording")


CRASHING = """
import logging, sys, threading, warnings
from pathlib import Path
from memtap.recorder.processes import log_to_stderr

log_to_stderr()
said = sys.stdin.read()
def fail(): raise KeyError(said)
class Broken:
    __del__ = lambda self: fail()

logging.getLogger("memtap.x").info("Two\\nlines \\udc80", extra={"calls": 3, "db": Path("a.db"), "level": "mine"})
print("A plug-in", "prints.", file=sys.stderr)
warnings.warn(said)
logging.getLogger("library").error(said)
logging.getLogger("asyncio").error(said, exc_info=ValueError(said))
thread = threading.Thread(target=fail); thread.start(); thread.join()
Broken()
fail()
"""


def test_a_crash_is_logged_by_type_and_stack_without_its_words():
    environment = os.environ | {"MEMTAP_LOG_FORMAT": "json"}
    command = [sys.executable, "-P", "-c", CRASHING]
    done = subprocess.run(command, input="my diagnosis", capture_output=True, text=True, env=environment)
    own, printed, warned, caught, *uncaught = entries(done.stderr)
    assert (own["message"], own["calls"], own["db"], own["level"]) == ("Two\nlines \udc80", 3, "a.db", "info")
    assert printed["message"] == "A plug-in prints."
    assert "UserWarning" in warned["message"]
    assert caught["exception"] == "ValueError"
    assert [(line["level"], line["exception"]) for line in uncaught] == [("critical", "KeyError")] * 3
    assert all(line["stack"][-1].endswith(" in fail") for line in uncaught)
    assert "diagnosis" not in done.stderr
    assert done.returncode == 1


def test_every_setting_has_a_variable():
    assert {f"MEMTAP_{field.name.upper()}" for field in fields(Settings)} == set(setting_variables())


@pytest.mark.parametrize("command", [serve, ui])
def test_every_flag_of_a_service_has_a_variable(command):
    flags = {flag.name for flag in command.params} - {"as_json", "config"}
    assert {f"MEMTAP_{flag.upper()}" for flag in flags} <= set(setting_variables())


def test_no_variable_that_the_source_names_is_taken_for_a_misspelling():
    texts = [(ROOT / path).read_text() for path in source_files() if path.suffix == ".py"]
    named = {name for text in texts for name in re.findall(r"\bMEMTAP_[A-Z_]*[A-Z]\b", text)}
    assert "MEMTAP_CA_DIR" in named
    assert {name for name in named if not is_known(name)} == set()
    assert misspelt({"MEMTAP_ROUTE_MY_NOTES": "x", "MEMTAP_STRESS_EMBEDDING_API_KEY": "x", "MEMTAPPED": "x"}) == {}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("MEMTAP_MAXSIZE", "MEMTAP_MAX_SIZE"),
        ("MEMTAP_ROUTE", "MEMTAP_ROUTES"),
        ("memtap_mode", "MEMTAP_MODE"),
        ("MEMTAP_MODE ", "MEMTAP_MODE"),
        ("MEMTAP_ENCRYPTON_KEY", "MEMTAP_ENCRYPTION_KEY"),
        ("MEMTAP_COLOUR_SCHEME", None),
    ],
)
def test_a_misspelt_variable_is_named_with_the_near_one_and_without_its_value(written, meant):
    [warning] = misspelt({written: "hunter2"}).values()
    assert warning.startswith(written)
    assert warning.endswith(f"Did you mean {meant}?" if meant else "has no effect.")
    assert "hunter2" not in warning


def test_the_variables_of_kubernetes_services_change_nothing():
    assert load_settings(environ=SERVICE_LINKS) == Settings()
    assert misspelt(SERVICE_LINKS) == {}
