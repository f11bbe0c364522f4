"""Does `memtap stress` find a planted defect? docs/stress.md gives the method.

Usage: bench_stress.py FOLDER [FLAGS OF STRESS, such as --data]. The recordings go in FOLDER, and a run resumes there.
"""

from __future__ import annotations

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import stress_defects as defects
from memtap.demo import stand_in
from memtap.demo.loopback import serving
from memtap.demo.openai_server import OpenAIServer

PLANTED = {
    "Summarises": ("rag-qdrant", "summary"),
    "Overwrites": ("rag-qdrant", "storage"),
    "LosesWrites": ("rag-qdrant", "storage"),
    "Misses": ("rag-qdrant", "retrieval"),
    "deaf reader": ("rag-qdrant", "reasoning"),
    "BlindSummarises": ("Blind", "summary"),
    "BlindLosesWrites": ("Blind", "storage"),
    "BlindMisses": ("Blind", "retrieval"),
}
"""Each defect's healthy twin, and the failure that it should be given."""


def stress(folder: Path, name: str, flags: Sequence[str]) -> list[dict[str, Any]]:
    saved = folder / f"{name}.json"
    if not saved.exists():
        system = f"{defects.__file__}:{name}" if hasattr(defects, name) else "rag-qdrant"
        with (
            serving(OpenAIServer(defects.lossy_model, stand_in.embed)) as lossy,
            serving(OpenAIServer(defects.deaf_model, stand_in.embed)) as deaf,
        ):
            reader = f"{deaf}/v1" if name == "deaf reader" else "stand-in"
            command = [sys.executable, "-P", "-m", "memtap", "stress", f"--db={folder / name}.db", f"--system={system}"]
            command += [f"--endpoint={reader}", "--model=scripted", f"--memory-endpoint={lossy}/v1"]
            command += ["--embedding-endpoint=stand-in", "--restart", "--yes", "--json", *flags]
            saved.write_bytes(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return json.loads(saved.read_bytes())["answers"]


def main(folder: str, *flags: str) -> None:
    Path(folder).mkdir(exist_ok=True)
    names = ["rag-qdrant", "Blind", *PLANTED]
    with ThreadPoolExecutor(3) as pool:
        answers = dict(zip(names, pool.map(lambda name: stress(Path(folder), name, flags), names), strict=True))
    print(
        "| Defect | Planted | Answers spoilt | Given the planted failure | Undetermined | Another |\n"
        + "|---" * 6
        + "|"
    )
    for name, (twin, planted) in PLANTED.items():
        pairs = zip(answers[twin], answers[name], strict=True)
        found = Counter(
            ill["failure"] for well, ill in pairs if (well["outcome"], ill["outcome"]) == ("right", "wrong")
        )
        spoilt, right, unknown = found.total(), found.pop(planted, 0), found.pop("undetermined", 0)
        others = ", ".join(f"{failure} {count}" for failure, count in found.most_common()) or "0"
        print(f"| {name} | {planted} | {spoilt} | {right} | {unknown} | {others} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
