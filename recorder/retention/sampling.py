"""Which users are in the sample."""

from __future__ import annotations

from ...text import key


def is_sampled(user: str | None, share: float) -> bool:
    """It depends on the id alone, so every replica takes the same users, and a larger share only adds to them.

    A call of no known user may be anybody's, and stays.
    """
    return user is None or key("sample", user) % 2**64 < share * 2**64
