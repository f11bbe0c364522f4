"""A stress run's results for a person."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from rich.table import Table
from rich.text import Text

from ..stress.results import Answer, Results, Score, examples
from .render import console, grid, safe

_EXAMPLES = 4
_STYLES = {"summary": "magenta", "storage": "yellow", "retrieval": "cyan", "reasoning": "blue", "undetermined": "dim"}


def print_results(results: Results) -> None:
    tasks = list(dict.fromkeys(score.task for score in results.scores))
    sections = [[score for score in results.scores if score.task == task] for task in tasks]
    console.print(_table(sections + [results.totals] * (len(tasks) > 1)))
    console.print(Text("95%: Wilson's interval. Tokens: for each question.", "dim"))
    if shown := examples(results.answers)[:_EXAMPLES]:
        console.print(Text("\nOne of each of the commonest failures", "bold"))
    for answer in shown:
        console.print()
        console.print(_example(answer))
    if shown and (first := shown[0].cause or shown[0].operation):
        db = "" if results.db == "memtap.db" else f" --db {shlex.quote(results.db)}"
        console.print()
        console.print(safe(f"Look closer: memtap show {first}{db}, or memtap ui{db}"), soft_wrap=True)
    for note in results.notes:
        console.print()
        console.print(safe(note, "yellow"))
    if (threshold := results.threshold) and (threshold.missed or results.complete):
        least = f"{threshold.least * 100:g}%"
        passed = Text(f"\nEvery score is at least {least}.", "bold green")
        console.print(Text(f"\nUnder {least}:", "bold red") if threshold.missed else passed)
        for miss in threshold.missed:
            console.print(safe(f"  {miss}"))


def _table(sections: Sequence[Sequence[Score]]) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim", collapse_padding=True)
    table.add_column(overflow="fold", min_width=18)
    for name in ("k", "Right", "", "95%", "Tokens"):
        table.add_column(name, justify="right", no_wrap=True)
    table.add_column("Failures", overflow="fold")
    for scores in sections:
        table.add_row(Text("all tasks" if scores[0].task == "all" else scores[0].task, "bold"))
        for score in scores:
            table.add_row(
                Text("  ") + safe(score.system),
                "all" if score.k is None else str(score.k),
                f"{score.right}/{score.right + score.wrong}",
                Text("" if score.accuracy is None else f"{score.accuracy:.0%}", "bold"),
                Text(f"{score.interval[0] * 100:.0f}-{score.interval[1] * 100:.0f}" if score.interval else "", "dim"),
                "" if score.tokens_per_question is None else f"{score.tokens_per_question:,.0f}",
                _signature(score),
            )
    return table


def _signature(score: Score) -> Text:
    failures = sorted(score.signature.items(), key=lambda pair: -pair[1])
    parts = [Text(f"{name} {count}", _STYLES[name]) for name, count in failures if count]
    unscored = {"ungraded": score.ungraded, "refused": score.refused, "not run": score.not_run}
    return Text(", ").join(parts + [Text(f"({count} {name})", "dim") for name, count in unscored.items() if count])


def _example(answer: Answer) -> Table:
    rows = grid("dim")
    rows.add_row(
        Text(answer.failure or "", _STYLES[answer.failure or "undetermined"]), safe(f"{answer.system}, {answer.task}")
    )
    rows.add_row("asked", safe(answer.question, limit=200))
    rows.add_row("answered", safe(f"{answer.reply}", limit=140) + safe(f" ({answer.why})", "dim"))
    rows.add_row("why", safe(answer.summary or ""))
    if answer.cause:
        rows.add_row("cause", Text(f"{answer.cause} ({answer.stage}), for the answer {answer.operation}"))
    return rows
