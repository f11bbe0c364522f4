"""When a patch is kept, and what happens to the work when the model lets it down."""

import itertools
import json

import pytest
from memtap.attribution.fix.scratch import Result
from memtap.attribution.fix.trials import Comparison, Pair
from memtap.demo.loopback import Response
from memtap.demo.openai_server import error_response
from memtap.model import Alteration, PatchMark
from memtap.patches import read_patch
from msgspec.structs import replace

from tests.fix.world import FACTS, Agent, Model, crowded, forgetful, question, reader

MORE_HITS = '[[search]]\nbackend = "qdrant"\nhits = 5\n'


def distracted_about(*things):
    """With more than two notes, it gets these wrong."""

    def answer(prompt):
        return "Rover." if prompt.count("\n- ") > 2 and any(question(t) in prompt for t in things) else reader(prompt)

    return Model(answer)


def test_a_harmful_patch_is_rejected_and_left_as_it_was(tmp_path):
    agent = crowded(tmp_path, hits=5)
    harmful = tmp_path / "harmful.toml"
    harmful.write_text('# Saves tokens.\n[[search]]\nbackend = "qdrant"\nhits = 1\n')

    report = agent.fix("--patch", harmful)

    assert (report["status"], report["held_out"]["broken"], report["exit"]) == ("rejected", 4, 1)
    assert harmful.read_text().startswith("# Saves tokens.")
    assert not agent.patch.exists()


def test_a_verified_patch_that_now_does_harm_loses_its_mark(tmp_path):
    agent = crowded(tmp_path)
    assert agent.fix()["status"] == "verified"
    agent.model = distracted_about(*FACTS)

    assert agent.fix("--patch", agent.patch, "--fresh")["status"] == "rejected"
    assert not read_patch(agent.patch).verified


def test_a_change_that_breaks_a_right_answer_is_not_kept_however_many_it_fixes(tmp_path):
    agent = crowded(tmp_path, distracted_about("choir", "cat"))

    report = agent.fix()

    assert (report["status"], report["changes"], agent.patch.exists()) == ("rejected", [], False)
    assert {attempt["fate"] for attempt in report["attempts"]} == {"regresses"}


def test_a_regression_among_the_held_out_alone_rejects_the_patch_and_a_tolerated_one_may_be_chance(tmp_path):
    agent = crowded(tmp_path)
    [right] = [answer for answer in agent.fix()["held_out"]["answers"] if answer["before"]["passed"]]
    agent.model = distracted_about(right["question"].split()[3])

    with agent.endpoint() as url:
        strict, lenient = agent.fix(url=url), agent.fix("--tolerate", 100, url=url)

    assert (strict["status"], lenient["status"]) == ("rejected", "unverified")
    assert "--tolerate 100" in strict["reason"]
    assert "could be chance" in lenient["reason"]
    assert lenient["spent"]["answers"]["calls"] == 0


def test_a_better_model_at_the_endpoint_is_not_put_down_to_the_patch(tmp_path):
    agent = forgetful(tmp_path)
    agent.model = Model(extract=lambda prompt: json.dumps({"facts": [prompt.splitlines()[-1]]}))

    report = agent.fix()

    assert (report["status"], report["held_out"]["fixed"], report["held_out"]["passed_before"]) == ("unverified", 0, 3)


def test_one_lucky_draw_is_outvoted(tmp_path):
    agent, draws = crowded(tmp_path), itertools.count()
    agent.patch.write_text(MORE_HITS)
    agent.model = Model(lambda prompt: reader(prompt) if prompt.count("\n- ") < 3 or next(draws) < 6 else "Rover.")

    report = agent.fix("--patch", agent.patch, "--samples", 3)

    assert (report["status"], report["held_out"]["fixed"]) == ("rejected", 0)


def test_a_prompt_that_grows_too_long_for_the_model_is_a_wrong_answer(tmp_path):
    agent = crowded(tmp_path)
    agent.patch.write_text(MORE_HITS)
    agent.model.trouble = lambda prompt: prompt.count("\n- ") > 2 and error_response(400, "Too long.")

    report = agent.fix("--patch", agent.patch)

    assert (report["status"], report["held_out"]["broken"]) == ("rejected", 2)


def test_the_budget_holds_and_the_cost_is_an_upper_bound(tmp_path):
    agent = crowded(tmp_path)

    starved = agent.fix("--budget", 1)
    assert ([a["fate"] for a in starved["attempts"]], len(agent.model.prompts)) == (["over_budget"], 3)
    assert "--budget" in starved["reason"]

    agent.model.prompts.clear()
    report = agent.fix("--fresh")
    assert 6 < len(agent.model.prompts) <= report["cost"]["calls"]


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        (Response(b"{}", 429, headers={"retry-after": "0"}), "rate limit"),
        (Response(b"<html>Welcome</html>"), "sent no usable reply"),
    ],
)
def test_a_failing_model_gives_a_clear_message_and_no_call_is_paid_for_twice(tmp_path, trouble, message):
    agent = crowded(tmp_path)
    agent.model.trouble = lambda _: len(agent.model.prompts) >= 4 and trouble

    with agent.endpoint() as url:
        flags = ("--endpoint", url, "--yes", "--jobs", 1, "--output", agent.patch)
        failed = agent.run(*flags)
        assert (failed.exit_code, message in failed.stderr, agent.patch.exists()) == (2, True, False)
        assert "are kept" in failed.stderr

        agent.model.trouble = lambda _: None
        resumed = agent.run(*flags)

    assert resumed.stdout.startswith("verified: Of 3 held-out answers, it fixed 2 and broke 0.")
    assert len(agent.model.prompts) == len(set(agent.model.prompts))


def test_a_proposer_that_returns_junk_costs_only_its_own_ideas(tmp_path):
    agent = forgetful(tmp_path)
    agent.model.answer = lambda prompt: "As an AI, I" if "You improve" in prompt else reader(prompt)

    report = agent.fix("--proposer", "writer")

    assert report["status"] == "verified"
    assert "did not reply with one short instruction" in report["caveats"][-1]


def test_another_embedding_model_is_refused(tmp_path):
    agent = forgetful(tmp_path)
    agent.model.embed = lambda text: [1.0] * 8

    with agent.endpoint() as url:
        done = agent.run("--endpoint", url, "--yes", "--output", agent.patch)

    assert (done.exit_code, "--embedding-endpoint" in done.stderr) == (2, True)


def test_nothing_is_sent_without_consent_and_with_no_endpoint_the_patch_is_a_suggestion(tmp_path, monkeypatch):
    agent = crowded(tmp_path)
    monkeypatch.chdir(tmp_path)

    with agent.endpoint() as url:
        asked, dry = agent.run("--endpoint", url), agent.run("--endpoint", url, "--dry-run")
    first, second = agent.run(), agent.run()

    assert (asked.exit_code, dry.exit_code, agent.model.prompts) == (2, 0, [])
    assert "Cost: at most" in asked.stderr
    assert first.stdout.startswith("unverified: It was not tried")
    assert "memtap-2.patch.toml" in second.stdout
    assert read_patch("memtap.patch.toml").searches[0].hits == 5


@pytest.mark.parametrize("name", ["cases.jsonl", "memtap.db", "missing/patch.toml"])
def test_the_patch_takes_no_other_files_place(tmp_path, name):
    agent = crowded(tmp_path, ask=["dog"])

    done = agent.run("--output", tmp_path / name)

    assert (done.exit_code, name in done.stderr) == (2, True)


def test_answers_that_were_recorded_under_a_patch_are_left_out(tmp_path):
    agent = Agent(tmp_path)
    agent.ask("ada", "dog")
    agent.exchanges[-2] = replace(
        agent.exchanges[-2], patch=PatchMark("p.toml", "0", True, (Alteration("search 1", ""),))
    )

    done = agent.save().run()

    assert (done.exit_code, "1 case recorded under a patch" in done.stderr) == (2, True)


def test_the_figures_of_a_trial():
    right, wrong = Result(True, "", 10, None), Result(False, "", 14, None)
    pairs = [(wrong, right)] * 9 + [(right, wrong)] + [(right, right)] * 40

    trial = Comparison([Pair(None, *pair) for pair in pairs], {})

    assert (trial.gain, trial.by_chance) == (16, 11 / 1024)
    assert trial.margin == pytest.approx(11.8, abs=0.05)
    assert (trial.regresses(0.02), trial.regresses(0.03)) == (True, False)
