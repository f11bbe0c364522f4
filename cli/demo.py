"""`memtap demo`: record a real agent's bad advice, then explain it."""

from __future__ import annotations

import os
import shlex
import signal
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import click

from ..address import Address
from ..demo.stories import STORIES, Story
from ..errors import InputError, ServeError
from ..model import Feedback, Value, Verdict, now
from .output import json_option, print_json
from .settings import Settings, with_settings

if TYPE_CHECKING:
    from ..demo.run import Model

DEFAULT_MODEL = "gpt-5-mini"
DEFAULT_EMBEDDING_MODEL = "text-embedding-3-small"


class Case(Value, frozen=True):
    story: Story
    answer: str
    verdict: Verdict


@click.command()
@click.option("--no-ui", is_flag=True, help="Print the verdicts and exit, as --json does.")
@click.option("--endpoint", metavar="BASE_URL", help="Use this OpenAI-compatible API, with the key in OPENAI_API_KEY.")
@click.option("--model", "name", metavar="NAME", help=f"The endpoint's chat model.  [default: {DEFAULT_MODEL}]")
@click.option("--embedding-model", metavar="NAME", help=f"Its embedding model.  [default: {DEFAULT_EMBEDDING_MODEL}]")
@json_option
@with_settings
def demo(
    settings: Settings, no_ui: bool, endpoint: str | None, name: str | None, embedding_model: str | None, as_json: bool
) -> None:
    """Record a real agent's bad advice, explain it, and serve the UI.

    A finance assistant on mem0ai and Chroma talks to three users through the proxy. With no
    --endpoint, a rule-based stand-in plays the model and nothing leaves this machine.
    """
    from ..demo import run

    model = _choose_model(endpoint, name, embedding_model)
    run.require_clients()
    db = run.unused_path(settings.db)
    if not as_json:
        _print_opening(model, settings.db, db)
    with _exiting_on_sigterm():
        answers = run.play(STORIES, model, db)
    cases = _explain(db, answers)
    if as_json:
        _print_document(model, db, cases)
        return
    for case in cases:
        _print_case(case)
    _print_next_steps(db, cases[0])
    if not no_ui:
        _serve_ui(replace(settings, db=db, tls_cert=None, tls_key=None))


def _serve_ui(settings: Settings) -> None:
    from ..proxy.listeners import LOOPBACK, bind, url_of
    from .ui import serve_ui

    try:
        listener = bind(LOOPBACK, settings.ui_port, "--ui-port")
    except ServeError:
        listener = bind(LOOPBACK, 0, "--ui-port")  # A proxy may be running, and any port will do.
    with listener:
        greeting = f"\nSee it at {url_of(listener)}, and open a flagged answer. Press Ctrl-C to stop."
        serve_ui(settings, listener, partial(_say, greeting, "bold", wrap=False))


def _choose_model(endpoint: str | None, name: str | None, embedding_name: str | None) -> Model:
    from ..demo.run import Model
    from ..proxy.routes import parse_route

    if endpoint is None:
        if name or embedding_name:
            raise InputError("--model and --embedding-model need --endpoint, such as https://api.openai.com/v1.")
        return Model()
    try:
        parse_route(f"llm={endpoint}")
    except InputError:
        raise InputError("--endpoint needs a base URL, such as https://api.openai.com/v1.") from None
    key = os.environ.get("OPENAI_API_KEY") or Model.key
    return Model(endpoint, name or DEFAULT_MODEL, embedding_name or DEFAULT_EMBEDDING_MODEL, key)


@contextmanager
def _exiting_on_sigterm() -> Generator[None]:
    """Python's default is to die on the spot, which would leave the children running."""

    def leave(number: int, _frame: object) -> None:
        raise SystemExit(128 + number)

    previous = signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _explain(db: Address, answers: list[str]) -> list[Case]:
    from ..attribution import explain, find_answer
    from .session import open_recording

    with open_recording(db) as recording:

        def verdict(story: Story) -> Verdict:
            answer = find_answer(recording.graph, question=story.question, user=story.user)
            found = explain(recording.graph, answer, expected=story.expected)
            if found.stage != "none":
                recording.journal.feedback.add(Feedback(answer.id, now(), expected=story.expected))
            return found

        return [Case(story, answer, verdict(story)) for story, answer in zip(STORIES, answers, strict=True)]


def _print_document(model: Model, db: Address, cases: list[Case]) -> None:
    from ..attribution.shapes import verdict_shape

    def shape(case: Case) -> dict[str, object]:
        story = case.story
        told = {"user": story.user, "said": story.said, "question": story.question, "answer": case.answer}
        return {**told, "expected": story.expected, "verdict": verdict_shape(case.verdict)}

    stand_in = model.endpoint is None
    print_json({"db": str(db), "model": model.name, "stand_in": stand_in, "cases": [shape(case) for case in cases]})


def _say(text: str = "", style: str = "", *, wrap: bool = True) -> None:
    from .render import console, safe

    console.print(safe(text, style), soft_wrap=not wrap)


def _print_opening(model: Model, wanted: Address, db: Address) -> None:
    _say("A finance assistant on mem0ai and Chroma talks to three users through memtap.", "bold")
    if model.endpoint is None:
        _say("Its model is a rule-based stand-in, not an LLM. Give --endpoint for a real one.")
    else:
        _say(f"Its model is {model.name}, at your endpoint, and may not make the stand-in's mistakes.")
    _say(f"Recording into {db}." if db == wanted else f"{wanted} is taken and stays as it is. Recording into {db}.")


def _print_case(case: Case) -> None:
    from .render import console, grid, print_verdict, safe

    story = case.story
    table = grid("dim")
    rows = {"Said": story.said, "Later asked": story.question, "Got": case.answer, "Expected": story.expected}
    for label, text in rows.items():
        table.add_row(label, safe(text))
    _say()
    console.rule(story.user, align="left")
    console.print(table)
    _say()
    print_verdict(case.verdict)


def _print_next_steps(db: Address, case: Case) -> None:
    verdict = case.verdict
    commands = (
        ["beliefs", "--user", case.story.user],
        ["show", (verdict.cause or verdict.answer).id],
        ["explain", verdict.answer.id, "--expected", case.story.expected],
    )
    needs_db = db != Settings.db or any(os.environ.get(name) for name in ("MEMTAP_DB", "MEMTAP_CONFIG"))
    _say()
    _say("Try next:", "bold")
    for command in commands:
        _say("  " + shlex.join(["memtap", *command, *(["--db", str(db)] if needs_db else [])]), wrap=False)
