"""How far this machine's clock is from the server's."""

from __future__ import annotations

from collections.abc import Callable

from ...model import Micros, now

_FIRST_SAMPLES = 8


class Clock:
    """A reading of the server's clock falls between two of ours, which bounds the difference.

    The shift moves only as far as a bound makes it. So clocks that agree are left alone, a slow reply changes nothing,
    and what remains is less than the quickest trip to the server.
    """

    def __init__(self) -> None:
        self.shift: Micros | None = None
        """Our time plus this is the server's. None until it has been reached."""

    def compare(self, read_server: Callable[[], Micros]) -> Micros:
        shift = self.shift or 0
        for _ in range(_FIRST_SAMPLES if self.shift is None else 1):
            before, theirs, after = now(), read_server(), now()
            shift = min(max(shift, theirs - after), theirs - before)
        self.shift = shift
        return shift
