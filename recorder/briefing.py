"""What a recorder must know of the recording: mappings, to narrow by; and pseudonyms, to know their values again.

A file is read once. On a shared store other sidecars add to both, so a thread keeps reading.
"""

from __future__ import annotations

import threading
import time
from pathlib import Path

from ..address import Address
from ..store import Recording
from ..store.extensions import MappingFolder
from .journalling import when_unlocked
from .policy import Policy
from .processes import Complaint

_FIRST_SECONDS = 10.0
"""How long a sidecar's start waits for the store."""
_REST_SECONDS = 2.0
_REST = 20
"""Times the length of a reading, which grows with the recording."""
_UNBRIEFED = "Values that were redacted before are known again only after their next cue."


class Briefing:
    """Each attribute is replaced when it changes, and never altered."""

    def __init__(self, db: Address, policy: Policy) -> None:
        self.mappings: dict[str, str] = {}
        self.pseudonyms: set[str] = set()
        self._db, self._is_redacting = db, policy.redaction is not None
        self._trouble = Complaint(_UNBRIEFED if self._is_redacting else "The mappings could not be read.")
        if isinstance(db, Path):
            self.mappings = MappingFolder(db).read() if policy.kinds else {}
            if self._is_redacting:
                with self._trouble.noted():
                    when_unlocked(self._read_once)
        elif policy.kinds or self._is_redacting:
            tried = threading.Event()
            threading.Thread(target=self._keep_reading, args=[tried], daemon=True).start()
            tried.wait(_FIRST_SECONDS)

    def _read_once(self) -> None:
        with Recording.open(self._db) as recording:
            self._read_pseudonyms(recording)

    def _read_pseudonyms(self, recording: Recording) -> None:
        from .redaction.earlier import pseudonyms_in

        if (pseudonyms := pseudonyms_in(recording.graph)) != self.pseudonyms:
            self.pseudonyms = pseudonyms

    def _keep_reading(self, tried: threading.Event) -> None:
        while True:
            with self._trouble.noted(), Recording.open(self._db, create=True) as recording:
                seen = 0
                while True:
                    began = time.monotonic()
                    if (mappings := recording.journal.mappings.read()) != self.mappings:
                        self.mappings = mappings
                    if self._is_redacting and seen != (seen := recording.graph.derived_up_to):
                        self._read_pseudonyms(recording)
                    self._trouble.withdraw()
                    tried.set()
                    time.sleep(max(_REST_SECONDS, _REST * (time.monotonic() - began)))
            tried.set()
            time.sleep(_REST_SECONDS)
