"""Which of a model's replies may be kept beside a recording, for `replay` and `fix` to resume from."""

from __future__ import annotations

import threading
from collections.abc import Callable

from ...address import Address
from ...errors import InputError
from ...store import Journal
from .pseudonyms import Key
from .schemes import redaction_of


def reply_filter(recording: Address) -> Callable[[bytes], bool] | None:
    """None if all may. A redacted reply would differ from the one that was paid for, so it is left out whole."""
    with Journal.open(recording) as journal:
        if not (schemes := journal.redactions.all()):
            return None
    from .redactor import Redactor

    try:
        key = Key.required()
        redactor, in_use = Redactor(redaction_of(schemes[-1], key), key), threading.Lock()
    except InputError:
        return lambda _: False

    def is_clean(reply: bytes) -> bool:
        with in_use:
            return redactor.is_clean(reply)

    return is_clean
