"""What every command that calls a model shares: the endpoint's flags, showing the cost, and asking before paying."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import click

from ..address import Address
from ..errors import InputError
from ..store import Replies
from ..text import counted
from .output import tell

if TYPE_CHECKING:
    from ..attribution.replay.cost import Cost
    from ..attribution.replay.endpoint import Endpoint

_MILLION = 1_000_000


class Amount(click.FloatRange):
    """A range lets `nan` through, since it compares with nothing."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a finite number.", param, ctx)


_OPTIONS = (
    click.option("--endpoint", metavar="BASE_URL", help="Where to send the calls. Its key: MEMTAP_REPLAY_API_KEY."),
    click.option("--model", metavar="NAME", help="In place of the recorded model."),
    click.option("--yes", "-y", is_flag=True, help="Do not ask about the cost."),
    click.option("--dry-run", is_flag=True, help="Show what would be sent and its cost, and send nothing."),
    click.option(
        "--jobs", metavar="N", type=click.IntRange(1, 64), default=4, show_default=True, help="Calls at once."
    ),
    click.option(
        "--timeout",
        metavar="SECONDS",
        type=Amount(0, 86_400, min_open=True),
        default=60,
        show_default=True,
        help="For each call.",
    ),
    click.option("--price-in", metavar="AMOUNT", type=Amount(0), help="Of a million prompt tokens."),
    click.option("--price-out", metavar="AMOUNT", type=Amount(0), help="Of a million completion tokens."),
)


@dataclass(frozen=True)
class Spending:
    endpoint: str | None = None
    model: str | None = None
    yes: bool = False
    dry_run: bool = False
    jobs: int = 4
    timeout: float = 60
    price_in: float | None = None
    price_out: float | None = None

    @contextmanager
    def connect(self, recording: Address, purpose: str, key_variable: str | None = None) -> Generator[Endpoint]:
        """Nothing is sent yet. At the end, however that comes, what was spent is told."""
        from ..attribution.replay.endpoint import KEY_VARIABLE, Endpoint
        from ..recorder.redaction.replies import reply_filter

        if not self.endpoint:
            raise InputError(
                "Name the model's address with --endpoint BASE_URL, such as https://api.openai.com/v1. "
                "memtap calls no address that you did not name, not even the recorded one."
            )
        if (self.price_in is None) != (self.price_out is None):
            raise InputError("Give both --price-in and --price-out, or neither.")
        with Endpoint(
            self.endpoint,
            model=self.model,
            replies=Replies(recording, reply_filter(recording)),
            key_variable=key_variable or KEY_VARIABLE,
            timeout=self.timeout,
            jobs=self.jobs,
            purpose=purpose,
            notify=tell,
        ) as endpoint:
            try:
                yield endpoint
            finally:
                if (spent := endpoint.spent).calls or spent.kept:
                    tokens = self._tokens(spent.prompt_tokens, spent.completion_tokens)
                    counts = f", {tokens}" if spent.prompt_tokens or spent.completion_tokens else ""
                    kept = f"; {counted(spent.kept, 'kept reply', 'kept replies')} used" if spent.kept else ""
                    tell(f"Spent: {counted(spent.calls, 'call')}{counts}{kept}.")
                if endpoint.can_resume:
                    tell("The replies so far are kept for a day, and the same command will not pay for them again.")

    def agree(self, cost: Cost, endpoint: Endpoint) -> bool:
        """Shows the cost. False for a dry run; it raises unless the user agrees."""
        calls = f"{'at most ' if cost.at_most else ''}{counted(cost.calls, 'call')}"
        kept = f" {counted(cost.kept, 'reply is', 'replies are')} kept from an earlier run." if cost.kept else ""
        tokens = self._tokens(cost.prompt_tokens, cost.completion_tokens)
        tell(f"Cost: {calls} to {endpoint.host}, about {tokens}.{kept}")
        if self.dry_run:
            return False
        if self.yes or not cost.calls:
            return True
        if not _is_interactive():
            raise InputError("Nothing was sent. Add --yes to accept this cost.")
        if not click.confirm("Send?", err=True):
            raise InputError("Nothing was sent.")
        return True

    def money(self, prompt_tokens: int, completion_tokens: int) -> float | None:
        if self.price_in is None or self.price_out is None:
            return None
        return (prompt_tokens * self.price_in + completion_tokens * self.price_out) / _MILLION

    def cost_shape(self, cost: Cost, endpoint: Endpoint) -> dict[str, object]:
        money = self.money(cost.prompt_tokens, cost.completion_tokens)
        return {"host": endpoint.host, **cost._asdict(), "money": money}

    def _tokens(self, prompt: int, completion: int) -> str:
        money = self.money(prompt, completion)
        priced = "" if money is None else f" ({money:,.{2 if money >= 1 else 4}f} at your prices)"
        return f"{counted(prompt, 'token')} in and {completion:,} out{priced}"


def with_spending(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the endpoint's flags, and hands them to the command as `spending`."""

    @functools.wraps(command)
    def gathered(*args: object, **flags: Any) -> None:
        spending = Spending(**{field.name: flags.pop(field.name) for field in fields(Spending)})
        command(*args, spending=spending, **flags)

    return functools.reduce(lambda wrapped, option: option(wrapped), reversed(_OPTIONS), gathered)


def _is_interactive() -> bool:
    return bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()
