"""A journal is redacted with one key, and never less than it was before."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec import json
from msgspec.structs import replace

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
    scheme = scheme_of(redaction)
    schemes = _put_in_force(journal, scheme, lambda last: redaction_of(last, Key.required()) == redaction)
    if not (scheme and schemes[-1].since == scheme.since and (earlier := schemes[-1].earlier_calls)):
        return None
    how = "redacted otherwise" if schemes[:-1] else "in the clear"
    return (
        f"{journal.path} already holds {counted(earlier, 'call')} {how}. They stay as they are, and will not join "
        "later calls about the same values. For a clean start, give a new --db."
    )


def accept(journal: Journal, scheme: Scheme | None) -> int:
    """As `declare`, for calls that were redacted elsewhere, and with no key. Returns how many schemes there are."""
    return len(_put_in_force(journal, scheme, lambda last: scheme is None or _names(last) == _names(scheme)))


def scheme_of(redaction: Redaction | None) -> Scheme | None:
    if redaction is None:
        return None
    key = Key.required()
    sealed = key.seal(json.encode(redaction.patterns))
    return Scheme(now(), redaction.detectors, tuple(redaction.patterns), sealed, key.check, 0)


def _put_in_force(journal: Journal, scheme: Scheme | None, is_same: Callable[[Scheme], bool]) -> list[Scheme]:
    """Returns all of the journal's."""

    def is_new(schemes: list[Scheme]) -> bool:
        if schemes:
            _refuse_less(journal, schemes[-1], scheme)
        return not (schemes and is_same(schemes[-1]))

    if not (is_new(schemes := journal.redactions.all()) and scheme):
        return schemes
    with journal.writing():
        if is_new(journal.redactions.all()):  # Another sidecar may have been quicker.
            earlier = journal.count() + (journal.fleet.arrivals.count() if journal.fleet else 0)
            journal.redactions.add(replace(scheme, earlier_calls=scheme.earlier_calls + earlier))
        return journal.redactions.all()


def _names(scheme: Scheme | None) -> tuple[set[str], set[str]]:
    return (set(scheme.detectors), set(scheme.patterns)) if scheme else (set(), set())


def redaction_of(scheme: Scheme, key: Key) -> Redaction:
    _refuse_other_key(scheme, key.check)
    return Redaction(scheme.detectors, json.decode(key.unseal(scheme.sealed_patterns), type=dict[str, str]))


def _refuse_other_key(scheme: Scheme, key_check: str) -> None:
    if key_check != scheme.key_check:
        raise InputError(
            "This recording was redacted with another key, so no pseudonym would match. "
            "Set MEMTAP_REDACTION_KEY or MEMTAP_REDACTION_KEY_FILE to that key, or give another --db."
        )


def _refuse_less(journal: Journal, in_force: Scheme, given: Scheme | None) -> None:
    detectors, patterns = _names(given)
    missing = [name for name in in_force.detectors if name not in detectors]
    lacking = [f"--redact {','.join(missing)}"] if missing else []
    lacking += [f"--redact-pattern {name}=..." for name in in_force.patterns if name not in patterns]
    if lacking:
        raise InputError(
            f"{journal.path} is redacted, and these settings would add personal data to it. "
            f"Add {' '.join(lacking)}, or give another --db."
        )
    if given:
        _refuse_other_key(in_force, given.key_check)
