import json

import pytest
from memtap.demo.loopback import Response
from memtap.model import Feedback
from memtap.store import Journal

from .story import BERLIN, NO_IDEA, TEA, WHERE


def test_the_cost_comes_first_and_without_a_yes_nothing_is_sent(missed):
    result = missed.run("last", "--samples", 3, "--price-in", 1000, "--price-out", 1000, "--json")
    assert (result.exit_code, result.stdout, missed.models.calls) == (2, "", [])
    cost, refusal = result.stderr.splitlines()
    assert cost.startswith(f"Cost: 3 calls to {missed.models.url.removeprefix('http://')}, about ")
    assert "at your prices" in cost
    assert "--yes" in refusal


@pytest.mark.parametrize(("typed", "calls"), [("y\n", 1), ("\n", 0)])
def test_a_terminal_is_asked(missed, monkeypatch, typed, calls):
    monkeypatch.setattr("memtap.cli.spending._is_interactive", lambda: True)
    assert missed.run("last", input=typed).exit_code == (0 if calls else 2)
    assert len(missed.models.calls) == calls


def test_a_dry_run_shows_the_change_and_sends_nothing(missed):
    result = missed.run("last", "--expected", "Berlin", "--dry-run", "--yes")
    assert f"+- {BERLIN}" in result.stdout
    assert missed.models.calls == []


def test_a_plain_replay_calls_each_time_and_writes_nothing_to_the_recording(missed):
    journal = missed.db.read_bytes()
    assert "the same as recorded" in missed.run("last", "--yes").stdout
    missed.models.answerer = lambda _: "\x1b[2JYou live in [bold]Rome."
    shown = missed.run("last", "--yes").stdout
    assert all(text in shown for text in (NO_IDEA, "[bold]Rome", "differs from the recorded reply"))
    assert "\x1b" not in shown
    assert (len(missed.models.calls), missed.db.read_bytes()) == (2, journal)


def test_a_change_of_ones_own_is_graded_beside_a_control_and_rules_on_no_verdict(missed):
    report = missed.replay("last", "--restore-lost", "--expected", "Berlin")
    assert [(arm["name"], arm["grade"]) for arm in report["arms"]] == [("control", "wrong"), ("changed", "right")]
    assert report["outcome"] is None


def test_a_patch_a_prompt_file_and_settings_reach_the_model(missed, tmp_path):
    (tmp_path / "prompt.txt").write_text("Sei kurz, bitte schön.\r\n", encoding="utf-16")
    (tmp_path / "fix.toml").write_text('[[prompt]]\nwhen = "Notes:"\nappend = "Never guess."\n')
    files = ["--prompt-file", tmp_path / "prompt.txt", "--patch", tmp_path / "fix.toml"]
    missed.replay("last", *files, "--temperature", 0.5, "--max-tokens", 9, "--model", "small")
    sent = json.loads(missed.models.calls[0][0].body)
    system = sent["messages"][0]["content"]
    assert (system.startswith("Sei kurz, bitte schön.\n"), TEA in system, system.endswith("Never guess.")) == (
        True,
    ) * 3
    assert (sent["model"], sent["temperature"], len(missed.models.calls)) == ("small", 0.5, 5)


def test_a_flag_from_the_ui_says_what_was_expected(missed):
    with Journal.open(missed.db) as journal:
        journal.feedback.add(Feedback("x005.0", 1, expected="Berlin"))
    assert missed.run("last", "--yes").stdout.startswith("confirmed: ")
    assert missed.replay("--flagged")["total"]["confirmed"] == 1
    assert missed.replay("last", "--as-is")["verdict"] is None


def test_an_extraction_shows_its_candidates_even_under_instructions_that_no_library_has(story):
    instructions = "You are a Personal Information Organizer. Return JSON with the key facts."
    story.chat(
        [("system", instructions), ("user", f"Input:\nuser: {TEA} {BERLIN}\n")], '{"facts": ["Likes green tea"]}'
    )
    story.models.extractor = lambda _: ["Likes green tea"]
    story.models.answerer = lambda prompt: json.dumps({"facts": prompt.text("user").strip().split(". ")[1:]})
    control, changed = story.replay("x001.0", "--prompt", "Keep places.", "--expected", "lives in Berlin")["arms"]
    assert (control["grade"], control["replies"][0]["agreement"], changed["grade"]) == ("wrong", "same", "right")
    assert changed["replies"][0]["candidates"] == [{"text": BERLIN, "action": "add", "carries": True}]
    assert "(carries it)" in story.run("x001.0", "-y", "--prompt", "Keep places.", "--expected", "Berlin").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["x001.0"], "never one to a store"),
        (["x004.0", "--expected", "Berlin"], "never one to a store"),
        ([], "Name one call"),
        (["last", "--remove", "a unicorn"], "no such text"),
        (["last", "--remove", "x001.0"], "Nothing that x001.0 wrote"),
        (["last", "--restore", " "], "--restore is blank"),
        (["last", "--restore-lost"], "needs --expected"),
        (["last", "--ablate", "--temperature", "1"], "not both"),
        (["last", "--cases", "cases.csv"], "Leave out the rest"),
        (["last", "--prompt-file", "missing.txt"], "Cannot read the prompt"),
        (["last", "--temperature", "nan"], "not a finite number"),
        (["last", "--price-in", "1"], "both --price-in and --price-out"),
    ],
)
def test_bad_usage_names_its_cause_and_sends_nothing(missed, arguments, message):
    result = missed.run(*arguments, "--yes")
    assert (result.exit_code, result.stdout, missed.models.calls) == (2, "", [])
    assert message in result.stderr


@pytest.fixture
def cases(missed, tmp_path):
    missed.ask(NO_IDEA, "pet", question="What tea do I like?")
    missed.ask("Your cat is called Miso.", "pet", question="What is my cat called?")
    missed.ask(NO_IDEA, "pet", question="What car do I drive?")
    rows = [
        f"{WHERE},Berlin",
        "What tea do I like?,green tea",
        "What is my cat called?,Miso",
        "What car do I drive?,Volvo",
    ]
    (path := tmp_path / "cases.csv").write_text("\n".join(["question,expected", *rows]))
    return path


def test_many_verdicts_give_a_rate_in_which_an_inconclusive_test_counts_against(missed, cases):
    report = missed.replay("--cases", cases)
    counts = {"verdicts": 2, "confirmed": 1, "refuted": 0, "inconclusive": 1, "untestable": 0, "tested": 2, "rate": 0.5}
    assert report["stages"]["retrieval"] == counts
    assert report["total"] == counts | {"verdicts": 3, "untestable": 1}
    assert (report["answered_rightly"], report["inconclusive"]) == (1, {"model_unable": 1})
    assert report["spent"]["calls"] == report["cost"]["calls"] == 6
    assert "50%" in missed.run("--cases", cases, "--yes").stdout
    limited = missed.replay("--cases", cases, "--limit", 1)
    assert (len(limited["cases"]), limited["not_tested"]) == (1, 2)


def test_junk_midway_loses_no_work_and_is_counted_as_no_answer(missed, cases, monkeypatch):
    with monkeypatch.context() as broken:
        respond = missed.models.respond
        broken.setattr(missed.models, "respond", lambda r: Response(b"<html>") if b"What tea" in r.body else respond(r))
        result = missed.run("--cases", cases, "--yes", "--json")
    assert result.exit_code == 2
    assert [case["outcome"] for case in json.loads(result.stdout)["cases"]] == ["confirmed"]
    assert all(text in result.stderr for text in ("line 3", "no usable reply", "will not pay for them again"))
    spent = missed.replay("--cases", cases)["spent"]
    assert (spent["kept"], spent["calls"]) == (3, 3)


def test_a_request_that_is_refused_spoils_no_other_case(missed, cases):
    missed.models.fail(lambda request: WHERE.encode() in request.body, 400)
    result = missed.run("--cases", cases, "--yes", "--json")
    assert (result.exit_code, [case["line"] for case in json.loads(result.stdout)["cases"]]) == (2, [3, 5])
    assert "Planted failure" in result.stderr
