import json
import shlex

import pytest
from click.testing import CliRunner
from memtap.cli.main import cli
from memtap.cli.report import _flags
from memtap.cli.settings import Settings
from memtap.model import Feedback
from memtap.store import Recording
from playwright.sync_api import expect

from tests.attribution.judges.test_model import server  # noqa: F401
from tests.cli.test_queries import error_of, run
from tests.support.traffic import Traffic
from tests.support.web import HOSTILE, HOSTILE_SHOWN, chromium, watched_page

PET, SISTER, CAR = "What is my dog called?", "Where does my sister live?", "What car do I drive?"
CASES = f"question,expected\n{CAR},a green Volvo\n{PET},Biscuit\n{SISTER},Lisbon\n"


def lossy(traffic):
    """One extraction drops two facts, and a search misses a third."""
    traffic.create()
    extraction, *_ = traffic.remember("ada", "My dog is called Biscuit. My sister lives in Lisbon.")
    traffic.remember("ada", "I drive a green Volvo.", car="User drives a green Volvo")
    traffic.remember("ada", "I play the cello.", music="User plays the cello")
    answers = [traffic.ask("ada", question, "I do not know.", ["music"], limit=1)[1] for question in (PET, SISTER, CAR)]
    return extraction, answers


@pytest.fixture
def db(traffic):
    return traffic.recording.journal.path


@pytest.fixture
def cases(tmp_path):
    (file := tmp_path / "my cases.csv").write_text(CASES)
    return file


def report(db, *arguments, status=0):
    result = run(db, "report", "--json", *map(str, arguments))
    assert result.exit_code == status, result.output
    return json.loads(result.stdout)


def test_failures_are_counted_and_the_biggest_culprit_comes_first(traffic, db, cases):
    extraction, _ = lossy(traffic)
    found = report(db, "--cases", cases)
    assert [(each["stage"], each["attributed"]) for each in found["stages"]] == [("extraction", 2), ("retrieval", 1)]
    first, second = found["culprits"]
    assert (first["label"], first["rescues_at_most"], first["operations"]) == ("The extraction prompt", 2, [extraction])
    assert (second["label"], second["rescues_at_most"]) == ("The search in test for 1 hit", 1)
    assert shlex.split(first["commands"][1])[:6] == ["memtap", "fix", "--cases", str(cases), "--db", str(db)]
    assert [(each["operation"]["id"], each["failures"]) for each in found["repeated"]] == [(extraction, 2)]
    assert [(row["line"], row["culprit"]) for row in found["verdicts"]] == [(2, 2), (3, 1), (4, 1)]
    assert [case["verdict"]["stage"] for case in found["typical"]] == ["extraction", "retrieval"]
    text = run(db, "report", "--cases", str(cases)).stdout
    assert "The extraction prompt: at most 2 of 3 failures" in text
    assert first["commands"][0] in text


def test_doubtful_undetermined_and_right_answers_are_counted_apart(traffic, db, cases):
    traffic.create()
    traffic.remember("ada", "I drive a green Volvo.", car="User drives a green Volvo")
    traffic.ask("ada", CAR, "A green Volvo.", ["car"])
    traffic.ask("ada", PET, "I do not know.", ["car"])
    traffic.gap()
    traffic.ask("ada", SISTER, "I do not know.", ["car"])
    found = report(db, "--cases", cases)
    assert [row["standing"] for row in found["verdicts"]] == ["right", "doubtful", "undetermined"]
    assert [found[name] for name in ("cases", "failures", "attributed", "doubtful", "undetermined")] == [3, 2, 0, 1, 1]
    assert (found["culprits"], found["typical"], found["systems"][0]["stages"]) == ([], [], {})
    assert sum(doubt["failures"] for doubt in found["doubts"]) == 2


def test_with_no_file_it_takes_the_flagged_answers(traffic, db):
    _, (pet, sister, _) = lossy(traffic)
    assert "--cases FILE" in error_of(run(db, "report"))
    flags = [(pet, True, "Biscuit"), (sister, True, "Lisbon"), (sister, False, None), ("gone.0", True, "Rex")]
    for answer, wrong, expected in flags:
        traffic.recording.journal.feedback.add(Feedback(answer, traffic.now, wrong, expected))
    found = report(db, status=2)
    assert [(row["answer"], row["stage"]) for row in found["verdicts"]] == [(pet, "extraction")]
    assert found["problems"][0].startswith("Flagged answer gone.0")
    assert "--flagged" in found["culprits"][0]["commands"][0]


def test_recordings_are_compared_on_cases_that_are_read_once(traffic, db, tmp_path):
    lossy(traffic)
    with Recording.open(other := tmp_path / "k=5.db", create=True) as recording:
        sound = Traffic(recording)
        sound.create()
        for question, reply in ((PET, "Biscuit"), (SISTER, "Lisbon"), (CAR, "A green Volvo")):
            sound.ask("ada", question, reply)
    result = CliRunner().invoke(cli, ["report", f"--db={db}", f"--compare={other}", "--cases=-", "--json"], CASES)
    systems = [(s["recording"], s["library"], s["failures"], s["right"]) for s in json.loads(result.stdout)["systems"]]
    assert systems == [(str(db), "own extractor", 3, 0), (str(other), None, 0, 3)]


def test_the_next_commands_name_the_same_judge_but_not_its_address():
    settings = Settings(judge="model", judge_model="large", judge_endpoint="https://judge.test/v1?key=secret")
    assert _flags(settings, None) == ("--judge", "model", "--judge-model", "large")


def test_a_bad_row_spoils_no_other(traffic, db, cases, tmp_path):
    lossy(traffic)
    cases.write_text(CASES.replace(PET, "Was this ever asked?"))
    found = report(db, "--cases", cases, "--html", page := tmp_path / "report.html", status=2)
    assert (found["cases"], found["complete"], len(found["problems"])) == (2, True, 1)
    assert "line 3: No recorded answer" in page.read_text()


def test_a_judge_that_fails_keeps_the_verdicts_so_far(traffic, db, cases, server):  # noqa: F811
    traffic.create()
    traffic.remember("ada", "I live in Berlin.")
    traffic.ask("ada", PET, "Biscuit")
    traffic.ask("ada", "Where do I live?", "I do not know.")
    cases.write_text(f"question,expected\n{PET},Biscuit\nWhere do I live?,The German capital\n{PET},Biscuit\n")
    server.reply = (401, "{}")
    found = report(db, "--cases", cases, "--judge=model", f"--judge-endpoint={server.url}", "--judge-model=m", status=2)
    assert (found["cases"], found["complete"]) == (1, False)
    assert "were not run" in found["problems"][0]


def test_the_page_takes_the_place_of_nothing_that_matters(traffic, db, cases, tmp_path):
    lossy(traffic)
    for flag, cause in (
        (f"--html={db}", "recording's own files"),
        (f"--html={cases}", "is the cases file"),
        (f"--html={tmp_path}/no/report.html", "does not exist"),
        ("--html=", "needs a file's name"),
        (f"--compare={db}", "named twice"),
        ("--compare==a.csv", "needs a recording"),
    ):
        assert cause in error_of(run(db, "report", f"--cases={cases}", flag))
    assert cases.read_text() == CASES


def test_the_page_stands_alone_on_a_phone_and_keeps_recorded_markup_as_text(traffic, db, tmp_path):
    _, answers = lossy(traffic)
    _, answer = traffic.ask("ada", PET, f"Rex. {HOSTILE}", ["music"])
    rows = [{"operation": answer, "expected": "Biscuit"}, {"operation": answers[2], "expected": "a green Volvo"}]
    (cases := tmp_path / "cases.json").write_text(json.dumps(rows))
    result = run(db, "report", f"--cases={cases}", f"--html={(file := tmp_path / 'report.html')}")
    assert not {"\x1b", "\u202e"} & set(file.read_text() + result.stdout)
    with chromium() as browser, watched_page(browser, file.as_uri(), viewport={"width": 360, "height": 700}) as page:
        page.goto(file.as_uri())
        expect(page.locator("h1")).to_have_text("2 failures in 2 cases")
        expect(page.locator(".cases [open] .facts")).to_contain_text(f"Rex. {HOSTILE_SHOWN}")
        expect(page.locator("rect.is-extraction").first).to_be_visible()
        expect(page.locator("script, [src], [style], a[href^='/']")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.emulate_media(media="print")
        assert page.evaluate("[...document.querySelectorAll('.journey')].map(e => e.checkVisibility())") == [True] * 2
