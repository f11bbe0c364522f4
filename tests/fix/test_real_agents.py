"""The benchmark's agent on the real mem0ai, with a scripted stand-in for its model: record, fix, run again."""

import json

import msgspec
from click.testing import CliRunner
from memtap.cli.main import cli
from memtap.demo.loopback import serving

from scripts.bench.locomo import Sample
from scripts.repair.runs import play, questions, write_cases
from tests.fix.world import AFTERTHOUGHT, FACTS, HARD, Model, embed, fact, question


def story():
    notes = [f"{fact(thing)} {AFTERTHOUGHT}" if thing in HARD else fact(thing) for thing in FACTS]
    notes += [f"I called about my {thing} {'x' * length}." for thing in HARD for length in range(1, 7)]
    turns = [{"speaker": "Ada", "dia_id": f"D1:{n}", "text": note} for n, note in enumerate(notes, 1)]
    sample = {
        "sample_id": "ada",
        "qa": [{"question": question(t), "answer": FACTS[t], "evidence": [], "category": 4} for t in FACTS],
        "conversation": {
            "speaker_a": "Ada",
            "speaker_b": "Bo",
            "session_1": turns,
            "session_1_date_time": "1 May 2023",
        },
        "observation": {"session_1_observation": {"Ada": [(turn["text"], turn["dia_id"]) for turn in turns]}},
    }
    return [msgspec.convert(sample, Sample)]


def test_the_unchanged_agent_sends_under_the_patch_what_the_scratch_copy_foresaw(tmp_path):
    model, samples = Model(embed=lambda text: embed(text) + [0.0] * 376), story()
    asked, cases, patch = list(questions(samples)), tmp_path / "cases.jsonl", tmp_path / "patch.toml"

    with serving(model) as url:
        before = play("mem0", samples, asked, f"{url}/v1", tmp_path / "before.db")
        write_cases(cases, asked, before)
        flags = [f"--db={tmp_path}/before.db", f"--cases={cases}", f"--endpoint={url}/v1", f"--output={patch}"]
        report = json.loads(CliRunner().invoke(cli, ["fix", *flags, "--yes", "--json"]).stdout)
        foreseen, model.prompts = set(model.prompts), []
        after = play("mem0", samples, asked, f"{url}/v1", tmp_path / "after.db", f"--patch={patch}")

    assert (report["status"], report["changes"][0]["backend"], report["changes"][0]["hits"]) == ("verified", "mem0", 8)
    assert [answer.reply for answer in before] == ["I don't know."] * 4 + ["Vespers", "Soot"]
    assert [answer.reply for answer in after] == list(FACTS.values())
    assert all(prompt in foreseen for prompt in model.prompts if any(question(thing) in prompt for thing in HARD))
