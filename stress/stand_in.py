"""A few rules that play the model, so that the plumbing can be tried with no key. Its scores mean nothing.

It sees only the prompt. As an extractor it keeps every sentence. As a reader it matches words: it follows a chain to
an option, holds a situation against a condition, and otherwise quotes the memories that are nearest to the question.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..demo import stand_in as demo
from ..demo.openai_server import OpenAIServer, Prompt, Reply
from ..text import sentences, terms
from .tasks import content

UNKNOWN = "I do not know."

_QUOTED = 8
_NAME = re.compile(r"\b[A-Z][a-z]+(?: [A-Z][a-z]+)*")
_PRONOUN = re.compile(r"\b(?:[Ss]he|[Hh]e|(H(?:is|er))|his)\b")
_OPTION = re.compile(r"(?m)^([A-Z])[.)] (.+)$")
_YES_OR_NO = re.compile(r"(?i)(?:^|[.;—,] ?)(?:would|will|should|does|is|can|could|might)\b[^.;—]*\?$")
_CONDITION = re.compile(r"(?i)\bonly\b(?! (?:then|at such)).*|\b(?:when|whenever|if|happens that)\b.*")
_LIMIT = re.compile(r"(?i)\b(?:(above|over|more than|exceeds?|at least)|below|under|less than|fewer than)\D{0,12}(\d+)")


def server() -> OpenAIServer:
    return OpenAIServer(chat, demo.embed)


def chat(prompt: Prompt) -> Reply:
    if (turns := demo.turns_to_extract(prompt)) is not None:
        facts = [fact for turn in turns if turn.role == "user" for fact in extract(turn.content or "")]
        return Reply(demo.extraction_reply(facts))
    lines = [line[2:] for line in prompt.text("system").splitlines() if line.startswith("- ")]
    return Reply(answer(prompt.messages[-1].content or "", lines))


def extract(message: str) -> list[str]:
    """Each sentence, with the first pronoun replaced by the name that opens the message."""
    names = _names(message)
    if not names or not message.startswith(names[0]):
        return sentences(message)
    name = names[0]

    def named(pronoun: re.Match[str]) -> str:
        return f"{name}'s" if pronoun[1] or pronoun[0] == "his" else name

    return [s if name in s else _PRONOUN.sub(named, s, count=1) for s in sentences(message)]


def _names(text: str) -> list[str]:
    """Runs of capitalised words, less those such as "Would" that only open a sentence."""
    runs = (" ".join(word for word in run.split() if content(word)) for run in _NAME.findall(text))
    return [run for run in runs if run]


def answer(question: str, memories: Sequence[str]) -> str:
    asked = _OPTION.sub("", question).replace("Options:", "").strip()
    options = _OPTION.findall(question)
    full_name = next((name for name in _names(asked) if " " in name and not options), None)
    # A name is somebody's, rather than a sentence's first word, if some memory opens with it too.
    names = [full_name] if full_name else [n for n in _names(asked) if any(m.startswith(n) for m in memories)]
    known = [fact for m in memories if not names or any(name in m for name in names) for fact in extract(m)]
    if options:
        return _follow(asked, options, known)
    if not full_name and _YES_OR_NO.search(asked):
        return _weigh(asked, known)
    wanted = content(asked) - content(full_name or "")
    nearest = sorted(known, key=lambda fact: -len(content(fact) & wanted))
    return " ".join(nearest[: 2 if full_name else _QUOTED]) or UNKNOWN


def _follow(question: str, options: Sequence[tuple[str, str]], known: Sequence[str]) -> str:
    """From the question, on to the fact that shares most words with the last one, until one holds an option."""
    left, held = list(known), content(question)
    while left and len(content(step := max(left, key=lambda fact: len(content(fact) & held))) & held):
        for letter, option in options:
            if content(option) and content(option) <= content(step):
                return f"{letter}. {option}"
        left.remove(step)
        held = content(step) - held
    return UNKNOWN


def _weigh(question: str, known: Sequence[str]) -> str:
    asking = _YES_OR_NO.search(question)
    assert asking
    doing = content(asking[0]) - {term for name in _names(asking[0]) for term in terms(name)}
    habit = max(known, key=lambda fact: len(content(fact) & doing), default="")
    if 3 * len(content(habit) & doing) < len(doing) or not habit:
        return UNKNOWN
    condition = next(filter(None, map(_CONDITION.search, [habit, *known])), None)
    if condition is None:
        return "Yes."
    numbers = re.findall(r"\d+", question)
    if (limit := _LIMIT.search(condition[0])) and numbers:
        return "Yes." if (int(numbers[0]) > int(limit[2])) == bool(limit[1]) else "No."
    needed = content(condition[0]) - doing - content(habit.split()[0])
    return "Yes." if 2 * len(needed & content(question[: asking.start()])) >= len(needed) > 0 else "No."
