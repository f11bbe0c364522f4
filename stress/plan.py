"""What the user asked for."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import urlsplit

from ..errors import InputError
from ..model import Value
from ..proxy.routes import parse_route
from .systems import Choice
from .tasks import Group, Task, digest

STAND_IN = "stand-in"
KEY_VARIABLE = "MEMTAP_STRESS_API_KEY"


class Model(Value, frozen=True):
    endpoint: str
    """A base URL, or `STAND_IN`."""
    name: str
    key_variable: str = KEY_VARIABLE

    @property
    def host(self) -> str:
        return urlsplit(self.endpoint).netloc or "the stand-in"

    def __str__(self) -> str:
        return "the scripted stand-in" if self.endpoint == STAND_IN else f"{self.name or 'any'} at {self.endpoint}"


def address(url: str, flag: str) -> str:
    """The URL in the one spelling by which a resumed run knows it."""
    try:
        route = parse_route(f"named={url}")
    except InputError:
        raise InputError(
            f"{flag} needs an http or https URL with no query, such as http://localhost:8000/v1."
        ) from None
    if route.authorization or route.port is not None:
        raise InputError(f"The URL in {flag} must hold no user, password or '@'. Keys come from the environment.")
    return route.upstream


@dataclass(frozen=True)
class Plan:
    systems: tuple[Choice, ...]
    groups: tuple[Group, ...]
    ks: tuple[int, ...]
    reader: Model
    memory: Model
    embedder: Model
    timeout: float = 60

    @property
    def tasks(self) -> list[Task]:
        return list(dict.fromkeys(group.task for group in self.groups))

    @property
    def models(self) -> dict[str, Model]:
        """Those that some system may call, by their part in the run."""
        adapters = [system.adapter for system in self.systems]
        used = {"answering": self.reader}
        if any(adapter is None or adapter.thinks for adapter in adapters):
            used["memory"] = self.memory
        if any(adapter is None or adapter.embeds for adapter in adapters):
            used["embedding"] = self.embedder
        return used

    def ks_of(self, system: Choice) -> tuple[int | None, ...]:
        """A system that ignores k is asked once."""
        return (None,) if system.adapter and not system.adapter.takes_k else self.ks

    def stores(self) -> Iterator[tuple[Choice, Group]]:
        return ((system, group) for system in self.systems for group in self.groups)

    def settings(self) -> dict[str, str]:
        """All that finished work depends on. A later run may add systems, tasks and values of k, and change none."""
        found = {f"the {part} model": str(model) for part, model in self.models.items()}
        for task in self.tasks:
            groups = [group for group in self.groups if group.task == task]
            count = sum(len(group.questions) for group in groups)
            found[f"the task {task}"] = f"{count} questions in {len(groups)} stores, with the digest {digest(groups)}"
        for system in self.systems:
            kind = "memtap's own" if system.adapter else f"{system.source}, with the digest {system.digest()}"
            found[f"the system {system.name}"] = f"{kind}, at {system.target}" if system.target else kind
        return found
