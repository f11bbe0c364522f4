"""A journal is redacted with one key, and never less than it was before."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import json

from ...errors import InputError
from ...model import Value, iso, now
from ...store import Journal
from ...store.redactions import Scheme
from ...text import counted
from ..policy import Redaction
from .pseudonyms import Key


class Summary(Value, frozen=True, omit_defaults=False):
    detectors: tuple[str, ...]
    patterns: tuple[str, ...]
    since: str
    unredacted_calls: int
    """Those that were recorded before redaction began. Retention may have removed some since."""

    def __str__(self) -> str:
        earlier = f"; {counted(self.unredacted_calls, 'earlier call')} not redacted" if self.unredacted_calls else ""
        return f"{', '.join([*self.detectors, *self.patterns])}{earlier}"


def summary(schemes: Sequence[Scheme]) -> Summary | None:
    if not schemes:
        return None
    return Summary(schemes[-1].detectors, schemes[-1].patterns, iso(schemes[0].since), schemes[0].earlier_calls)


def check_usable(redaction: Redaction | None) -> None:
    """Before anything listens or is written."""
    if redaction:
        Key.required()
        if "names" in redaction.detectors:
            from .names import installed_model

            installed_model()


def declare(journal: Journal, redaction: Redaction | None) -> str | None:
    """Notes how the calls from now on are redacted. Gives a warning if earlier ones were not redacted so."""
    schemes = journal.redactions.all()
    if schemes:
        _refuse_less(journal, schemes[-1], redaction)
    if redaction is None:
        return None
    key = Key.required()
    if schemes and redaction_of(schemes[-1], key) == redaction:
        return None
    sealed, earlier = key.seal(json.encode(redaction.patterns)), journal.count()
    journal.redactions.add(Scheme(now(), redaction.detectors, tuple(redaction.patterns), sealed, key.check, earlier))
    if not earlier:
        return None
    how = "redacted otherwise" if schemes else "in the clear"
    return (
        f"{journal.path} already holds {counted(earlier, 'call')} {how}. They stay as they are, and will not join "
        "later calls about the same values. For a clean start, give a new --db."
    )


def redaction_of(scheme: Scheme, key: Key) -> Redaction:
    if key.check != scheme.key_check:
        raise InputError(
            "This recording was redacted with another key, so no pseudonym would match. "
            "Set MEMTAP_REDACTION_KEY or MEMTAP_REDACTION_KEY_FILE to that key, or give another --db."
        )
    return Redaction(scheme.detectors, json.decode(key.unseal(scheme.sealed_patterns), type=dict[str, str]))


def _refuse_less(journal: Journal, scheme: Scheme, redaction: Redaction | None) -> None:
    given = redaction or Redaction()
    detectors = [name for name in scheme.detectors if name not in given.detectors]
    lacking = [f"--redact {','.join(detectors)}"] if detectors else []
    lacking += [f"--redact-pattern {name}=..." for name in scheme.patterns if name not in given.patterns]
    if lacking:
        raise InputError(
            f"{journal.path} is redacted, and these settings would add personal data to it. "
            f"Add {' '.join(lacking)}, or give another --db."
        )
