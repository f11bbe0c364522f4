"""A stress run's results as one page that stands alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..stress.results import Results, Score, examples
from ..stress.tracing import FAILURES
from . import pages
from .charts import Bar, Point

_ABOUT = {
    "all": "Every question of the run.",
    "conditional-easy": "Somebody does something only under a condition, which one sentence of an essay states.",
    "conditional-hard": "The same, with the behaviour and its condition in sentences far apart.",
    "coexisting": "Several likings of one kind are told one at a time. The answer must name them all.",
    "persona": "Details of one person, and misleading questions about people of whom nothing was said.",
    "long-hop": "A chain of facts is told one link at a time. The answer must reach its end.",
}


class Chapter(NamedTuple):
    title: str
    about: str
    scores: Sequence[Score]
    bars: list[Bar]
    sweep: dict[str, list[float | None]]
    points: list[Point]


def page(results: Results) -> str:
    tasks = list(dict.fromkeys(score.task for score in results.scores))
    sections = [[score for score in results.scores if score.task == task] for task in tasks]
    chapters = [_chapter(scores, results.ks) for scores in [results.totals] * (len(tasks) > 1) + sections]
    data = {"results": results, "chapters": chapters, "examples": examples(results.answers), "failures": FAILURES}
    return pages.render("stress.html", "", {}, data)


def _chapter(scores: Sequence[Score], ks: Sequence[int]) -> Chapter:
    task, accuracies = scores[0].task, {(score.system, score.k): score.accuracy for score in scores}
    sweep = {s: [accuracies.get((s, k), accuracies.get((s, None))) for k in ks] for s, _ in accuracies}
    # One point for each system, in the sweep's order and so in its colour: that of its best k.
    graded = [score for score in scores if score.accuracy is not None]
    best = [
        max(own, key=lambda s: s.accuracy or 0) for name in sweep if (own := [s for s in graded if s.system == name])
    ]
    points = [Point(score.label, score.tokens_per_question or 0, score.accuracy or 0) for score in best]
    return Chapter("All tasks" if task == "all" else task, _ABOUT[task], scores, list(map(_bar, scores)), sweep, points)


def _bar(score: Score) -> Bar:
    figure = "–" if score.accuracy is None else f"{score.accuracy:.0%}"
    parts: dict[str, float] = {"correct": score.right}
    return Bar(score.label, parts | {str(name): count for name, count in score.signature.items()}, figure)
