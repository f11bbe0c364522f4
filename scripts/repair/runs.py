"""Plays LoCoMo to an agent under `memtap run`."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import msgspec
from memtap.demo.loopback import serving
from memtap.demo.openai_server import OpenAIServer, Prompt, Reply
from memtap.demo.stand_in import embed, extraction_reply, turns_to_extract

from ..bench.locomo import Sample

_ADVERSARIAL = 5
"""LoCoMo's questions that have no answer. Published results leave them out."""
_QUIET = {"OPENAI_API_KEY": "none", "MEM0_TELEMETRY": "False", "ANONYMIZED_TELEMETRY": "False"}


class Asked(msgspec.Struct, omit_defaults=True):
    user: str
    question: str
    expected: str
    evidence: str | None = None


class Answered(msgspec.Struct):
    id: str
    reply: str
    prompt_tokens: int


def questions(samples: Sequence[Sample]) -> Iterator[Asked]:
    """Each once. Evidence is given where LoCoMo cites a single turn."""
    for sample in samples:
        turns = sample.texts().turns
        for qa in {qa.question.strip(): qa for qa in sample.qa if qa.category != _ADVERSARIAL}.values():
            evidence = turns.get(qa.evidence[0]) if len(qa.evidence) == 1 else None
            yield Asked(sample.sample_id, qa.question.strip(), str(qa.answer), evidence)


def play(
    agent: str, samples: Sequence[Sample], asked: Sequence[Asked], endpoint: str, db: Path, *flags: str
) -> list[Answered]:
    """The agent starts with an empty store, hears every conversation, and then answers."""
    lines: list[dict[str, object]] = [
        {"user": sample.sample_id, "date": date, "turns": [turn.line for turn in turns]}
        for sample in samples
        for _, date, turns in sample.sessions()
    ]
    lines += [{"user": item.user, "question": item.question} for item in asked]
    with extracting(samples) as extractor, tempfile.TemporaryDirectory() as store:
        proxy = [sys.executable, "-P", "-m", "memtap", "run", f"--db={db}", f"--route=extractor={extractor}", *flags]
        ran = subprocess.run(
            [*proxy, "--", sys.executable, "-P", str(Path(__file__).with_name("agent.py")), agent, f"{store}/store"],
            input=msgspec.json.Encoder().encode_lines(lines),
            stdout=subprocess.PIPE,
            env={**os.environ, **_QUIET, "OPENAI_BASE_URL": endpoint, "MEM0_DIR": store},
            check=True,
        )
    return msgspec.json.Decoder(Answered).decode_lines(ran.stdout)


def extracting(samples: Sequence[Sample]) -> AbstractContextManager[str]:
    return serving(OpenAIServer(_Extractor(samples), embed))


def write_cases(path: Path, asked: Sequence[Asked], answers: Sequence[Answered]) -> None:
    rows = (
        {"operation": answer.id, "user": item.user, "expected": item.expected, "evidence": item.evidence}
        for item, answer in zip(asked, answers, strict=True)
    )
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


class _Extractor:
    """A scripted stand-in. It returns LoCoMo's own observations of the turns that it is shown, whatever it is told."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self._noted: dict[str, list[str]] = {}
        for texts in map(Sample.texts, samples):
            for observation in texts.observations.values():
                self._noted.setdefault(texts.turns[observation.turn], []).append(observation.text)

    def __call__(self, prompt: Prompt) -> Reply:
        lines = [(turn.content or "").partition("] ")[2] for turn in turns_to_extract(prompt) or ()]
        return Reply(extraction_reply(text for line in lines for text in self._noted.get(line, ())))
