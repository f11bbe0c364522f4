"""`replay`: its flags, and which of them go together. `replaying` does the work."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from ..errors import InputError
from .cases import Case
from .files import decode
from .output import json_option
from .session import open_recording
from .settings import Settings
from .spending import Amount, Spending, with_spending
from .verdicts import open_judge, with_judge


@dataclass(frozen=True)
class Wishes:
    """The flags that say what to send."""

    restore: tuple[str, ...]
    restore_lost: bool
    remove: tuple[str, ...]
    prompt: str | None
    patch: str | None
    temperature: float | None
    max_tokens: int | None
    as_is: bool
    ablate: bool
    cases: str | None
    flagged: bool
    samples: int | None
    limit: int | None

    @property
    def has_changes(self) -> bool:
        values = (self.prompt, self.patch, self.temperature, self.max_tokens)
        return bool(self.restore or self.restore_lost or self.remove) or any(value is not None for value in values)

    @property
    def is_batch(self) -> bool:
        return self.cases is not None or self.flagged


@click.command()
@click.argument("operation", metavar="[OP]", required=False)
@click.option("--question", metavar="TEXT", help="In place of OP: the newest answer to this question.")
@click.option("--user", metavar="ID", help="Whose answer it is.")
@click.option("--expected", metavar="TEXT", help="What the answer should have said.")
@click.option("--evidence", metavar="TEXT", help="The words in which the user gave the fact.")
@click.option("--claim", metavar="TEXT", help="The wrong part of the answer.")
@click.option("--restore", metavar="TEXT", multiple=True, help="Put this among the prompt's memories.")
@click.option("--restore-lost", is_flag=True, help="Put back the fact that the verdict found lost.")
@click.option(
    "--remove", metavar="WHAT", multiple=True, help="Take out a memory, by its id, its operation or its text."
)
@click.option("--prompt", metavar="TEXT", help="Other instructions. The memories stay.")
@click.option("--prompt-file", metavar="FILE", help="The same, from a file.")
@click.option("--patch", metavar="FILE", help="Apply a patch's changes to the prompt.")
@click.option("--temperature", metavar="T", type=Amount(0), help="In place of the recorded one.")
@click.option("--max-tokens", metavar="N", type=click.IntRange(1), help="In place of the recorded token cap.")
@click.option("--as-is", is_flag=True, help="Only send the call as it was, and test no verdict.")
@click.option("--ablate", is_flag=True, help="Score each memory in the prompt by leaving it out.")
@click.option("--cases", metavar="FILE", help="Test the verdict on each row of a JSON Lines, JSON, CSV or TSV file.")
@click.option("--flagged", is_flag=True, help="Test the verdict on each answer that is flagged in the UI.")
@click.option("--limit", metavar="N", type=click.IntRange(1), help="Most verdicts to test, or memories to score (20).")
@click.option(
    "--samples",
    metavar="N",
    type=click.IntRange(1, 1000),
    help="Times to send each prompt.  [default: 1 at temperature 0; else 5, or 3 for --ablate]",
)
@with_spending
@json_option
@with_judge
def replay(settings: Settings, spending: Spending, as_json: bool, prompt_file: str | None, **flags: Any) -> None:
    """Send a recorded model call again, as it was or changed.

    OP is the id of a generate, extract or summarize call, the provider's id for it, or `last`. With
    --expected, --evidence or --claim, the verdict is tested: confirmed, refuted or inconclusive.
    The cost is shown before anything is sent, and nothing is written to a store or to the recording.
    """
    from .replaying import Replay

    case = Case(0, **{name: flags.pop(name) for name in Case._fields if name != "line"})
    if prompt_file is not None:
        if flags["prompt"] is not None:
            raise InputError("Give --prompt or --prompt-file, not both.")
        flags["prompt"] = _read_prompt(prompt_file)
    wishes = Wishes(**flags)
    _check(case, wishes)
    with (
        spending.connect(settings.db, "replay") as endpoint,
        open_recording(settings.db) as recording,
        open_judge(settings) as judge,
    ):
        run = Replay(recording, judge, endpoint, spending, wishes, as_json)
        if wishes.is_batch:
            run.many(case.user)
        else:
            run.one(case)


def _check(case: Case, wishes: Wishes) -> None:
    texts = [*case._asdict().items(), ("prompt", wishes.prompt)]
    texts += [*(("restore", text) for text in wishes.restore), *(("remove", text) for text in wishes.remove)]
    for name, text in texts:
        if isinstance(text, str) and not text.strip():
            raise InputError(
                f"{'OP' if name == 'operation' else f'--{name}'} is blank. Give some text, or leave it out."
            )
    modes = {
        "--cases": wishes.cases is not None,
        "--flagged": wishes.flagged,
        "--ablate": wishes.ablate,
        "--as-is": wishes.as_is,
        "a change to the call": wishes.has_changes,
    }
    if len(chosen := [name for name, is_given in modes.items() if is_given]) > 1:
        raise InputError(f"Give {chosen[0]} or {chosen[1]}, not both.")
    if wishes.is_batch and case._replace(user=None) != Case(0):
        raise InputError(f"With {chosen[0]}, each case names its own answer and what was expected. Leave out the rest.")
    if not wishes.is_batch and (case.operation is None) == (case.question is None):
        raise InputError("Name one call: give OP (an id, or `last`) or --question. --cases FILE tests many.")
    if wishes.limit is not None and not (wishes.is_batch or wishes.ablate):
        raise InputError("--limit goes with --cases, --flagged or --ablate. --samples says how often a call is sent.")


def _read_prompt(name: str) -> str:
    try:
        text = decode(Path(name).expanduser().read_bytes()).strip()
    except OSError as error:
        raise InputError(f"Cannot read the prompt {name}: {error.strerror}. Check --prompt-file.") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"The prompt {name} is not UTF-8 or UTF-16 text. Save it as UTF-8.")
    if not text:
        raise InputError(f"The prompt {name} is empty.")
    return text
