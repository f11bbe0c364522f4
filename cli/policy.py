"""The settings that say what is recorded and for how long: their flags, and the modes that preset them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click
from msgspec.structs import replace

from ..address import Server
from ..model import SECOND
from ..recorder.policy import Policy, Redaction, Retention
from .quantities import spell_age
from .settings import Settings

Command = TypeVar("Command", bound=Callable[..., Any])

_MINUTE, _DAY = 60 * SECOND, 86_400 * SECOND
MODES = {
    "development": Policy(),
    "staging": Policy(retention=Retention(max_age=7 * _DAY, sample=0.1), check_every=15 * _MINUTE),
    "production": Policy(
        retention=Retention(max_age=30 * _MINUTE, keep=("flagged", "findings"), keep_for=30 * _DAY),
        check_every=5 * _MINUTE,
    ),
}


def policy_of(settings: Settings) -> Policy:
    """A setting that is given wins over the mode's."""

    def given(*names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(settings, name)) is not None}

    preset = MODES[settings.mode]
    redaction = Redaction(settings.redact, dict(settings.redact_patterns))
    in_a_fleet = given("outbox_size", "retire_after") | {"outbox": str(settings.outbox.absolute())}
    return replace(
        preset,
        redaction=redaction if redaction != Redaction() else None,
        retention=replace(preset.retention, **given(*Retention.__struct_fields__)),
        **given("kinds", "check_every"),
        **(in_a_fleet if isinstance(settings.db, Server) else {}),
    )


def describe(policy: Policy, *, recording: bool = True, removing: bool = True) -> list[str]:
    """A sentence for each way in which less than everything is kept, by a process that does these two jobs."""
    kept, redaction = policy.retention if removing else Retention(), recording and policy.redaction
    limits = [f"older than {spell_age(kept.max_age)}"] * bool(kept.max_age)
    limits += [f"beyond {kept.max_size / 1e6:g} MB"] * bool(kept.max_size)
    sentences: list[str] = []
    if redaction:
        sentences.append(f"Redacting {', '.join([*redaction.detectors, *redaction.patterns])}.")
    if recording and policy.kinds:
        sentences.append(f"Recording only {', '.join(policy.kinds)}.")
    if kept.sample < 1:
        sentences.append(f"Keeping {kept.sample * 100:g}% of users.")
    if limits:
        staying = ", ".join(["live memories", *kept.keep])
        sentences.append(f"Removing calls {' or '.join(limits)}. What stays: {staying}.")
    return sentences


def retention_options(command: Command) -> Command:
    for flag, metavar, text in reversed(
        (
            ("--mode", "NAME", f"A preset of the settings below: {', '.join(MODES)}.  [default: {Settings.mode}]"),
            ("--max-age", "AGE", "Remove calls older than this, such as 30m or 7d."),
            ("--max-size", "SIZE", "Remove the oldest calls beyond this size, such as 500MB."),
            ("--keep", "WHAT", "What outlives those limits besides live memories: origins, flagged, findings, none."),
            ("--keep-for", "AGE", "How long the trace of a flag or a finding is kept."),
            ("--sample", "SHARE", "Keep only this share of users, such as 10%."),
        )
    ):
        command = click.option(flag, metavar=metavar, help=text)(command)
    return command


check_option = click.option("--check-every", metavar="AGE", help="Run `check` this often, and log its findings.")
outbox_option = click.option(
    "--outbox", metavar="FOLDER", help=f"Where calls wait for PostgreSQL.  [default: ./{Settings.outbox}]"
)
