"""The audit: one file that tells the whole story where there is no memtap."""

from click.testing import CliRunner
from memtap.cli.main import cli
from playwright.sync_api import expect

from tests.support.web import HOSTILE_SHOWN, watched_page
from tests.web.stories import dropped_fact, hostile


def test_the_audit_is_downloaded_and_reads_from_a_file(traffic, page, browser, tmp_path):
    story = dropped_fact(traffic)
    page.goto(f"/answers/{story.answer}?expected=My+risk+tolerance+is+low")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the audit").click()
    download.value.save_as(file := tmp_path / download.value.suggested_filename)

    with watched_page(browser, file.as_uri(), java_script_enabled=False) as audit:
        audit.goto(file.as_uri())
        expect(audit.locator("#stage")).to_have_text("Lost in extraction")
        expect(audit.locator(".cause")).to_contain_text(story.extraction)
        expect(audit.locator(".messages .from-memory")).to_have_text("User inherited $40,000")
        expect(audit.locator(".strip")).to_have_css("display", "grid")
        expect(audit.locator("a[href^='/'], [src]")).to_have_count(0)


def test_export_writes_the_same_audit(traffic, tmp_path):
    story, file = dropped_fact(traffic), tmp_path / "audit.html"

    def export(*arguments):
        return CliRunner().invoke(cli, ["export", f"--db={traffic.recording.journal.path}", f"-o{file}", *arguments])

    for arguments, cause in (
        (["--format=html"], "Give its id"),
        (["--format=html", "last", "--since=1h"], "Leave out"),
        (["--format=html", story.write], "not an answer"),
        (["--format=html", "last", "--expected="], "is blank"),
        (["--format=jsonl", "--expected=x"], "need --format html"),
    ):
        refused = export(*arguments)
        assert (refused.exit_code, cause in refused.output, file.exists()) == (2, True, False)
    assert export("--format=html", "last", "--expected=My risk tolerance is low").exit_code == 0
    assert "Lost in extraction" in file.read_text()


def test_with_nothing_asked_it_uses_the_flag_or_goes_backward(traffic, api):
    story = dropped_fact(traffic)
    assert api.read("/answers/last/audit")["answer"]["verdict"]["origin"]["source"] == "model"
    api.write("/feedback", operation="last", expected="My risk tolerance is low")
    assert api.read("/answers/last/audit")["cause"]["operation"]["id"] == story.extraction
    assert "is blank" in api.error("/answers/last/audit", expected=" ")


def test_recorded_markup_stays_text_in_the_file(traffic, api, browser, tmp_path):
    story = hostile(traffic)
    (file := tmp_path / "audit.html").write_bytes(api.get(f"/answers/{story.answer}/audit?expected=Bees").content)
    with watched_page(browser, file.as_uri()) as audit:
        audit.goto(file.as_uri())
        expect(audit.locator(".reply")).to_have_text(f"Hornets. {HOSTILE_SHOWN}")
        expect(audit.locator("svg path").first).to_be_attached()  # The graph's script ran under the file's policy.
        expect(audit.locator("img")).to_have_count(0)
    assert not {"\x1b", "\u202e"} & set(file.read_text())


def test_a_doubtful_cause_is_not_called_guilty(traffic, api):
    traffic.create()
    traffic.remember("ada", "Good morning to you.", pet="User keeps a parrot called Kiwi")
    traffic.ask("ada", "Which pet do I have?", "A parrot called Kiwi.", ["pet"])
    audit = api.read("/answers/last/audit")
    assert audit["cause"]
    assert audit["answer"]["verdict"]["confidence"] < 0.8
    assert "The likely cause" in api.get("/answers/last/audit").text
