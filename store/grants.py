"""What the holder of a token may do, and whose calls they may see."""

from __future__ import annotations

from typing import Literal

from ..model import Value

Role = Literal["feedback", "read", "admin"]
"""`feedback` flags answers and reads nothing. `read` changes nothing. `admin` does both, and all else."""


class Grant(Value, frozen=True):
    role: Role = "admin"
    users: tuple[str, ...] | None = None
    """None for everybody. Empty for nobody, which is what remains when a token's only user is forgotten."""
    agents: tuple[str, ...] | None = None
    """With both, a call must be of one of the users and of one of the agents."""

    @property
    def is_limited(self) -> bool:
        return self.users is not None or self.agents is not None

    def allows(self, needed: Role) -> bool:
        return self.role in (needed, "admin")

    def covers_user(self, user: str) -> bool:
        """All of this user's calls, whichever agent made them."""
        return self.agents is None and (self.users is None or user in self.users)


EVERYTHING = Grant()
"""For whoever can open the recording's files."""
