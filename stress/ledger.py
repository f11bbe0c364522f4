"""Each finished step as a line of JSON, in a folder beside the recording. The systems keep their files there too."""

from __future__ import annotations

import fcntl
import os
import shutil
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import BinaryIO

import msgspec

from ..address import Address, local_file
from ..errors import InputError
from ..files import private
from ..model import Micros, Value
from ..store.database import exists
from .systems import Choice
from .tasks import Group
from .tracing import Trace

_LOCK_SECONDS = 5.0
"""The worker of a run that was killed takes a moment to notice."""


class Tokens(Value, frozen=True):
    chat: int = 0
    embedding: int = 0
    estimated: bool = False
    """A reply gave no count, so its length stands in."""
    unreadable: int = 0
    """Replies of the system's own model that were asked for as JSON and hold none."""

    def __add__(self, other: Tokens) -> Tokens:
        chat, embedding = self.chat + other.chat, self.embedding + other.embedding
        return Tokens(chat, embedding, self.estimated or other.estimated, self.unreadable + other.unreadable)


class Settled(Value, frozen=True, tag="settings"):
    settings: dict[str, str]


class Dropped(Value, frozen=True, tag="dropped"):
    """All that these systems did before is void."""

    systems: tuple[str, ...]


class Step(Value, frozen=True):
    store: str


class Opened(Step, frozen=True, tag="opened"):
    """A new, empty store takes the place of any earlier one."""

    name: str
    found: int = 0
    """The memories that it held all the same."""


class Filed(Step, frozen=True, tag="filed"):
    """The user under whom the recording knows the store's calls."""

    user: str


class Begun(Step, frozen=True, tag="begun"):
    at: Micros


class Told(Step, frozen=True, tag="told"):
    tokens: Tokens


class Listed(Step, frozen=True, tag="listed"):
    """Everything is stored, and this is what the system says that it holds."""

    memories: tuple[str, ...]
    tokens: Tokens


class Answered(Step, frozen=True, tag="answered"):
    question: int
    k: int | None
    user: str | None
    memories: tuple[str, ...]
    started_at: Micros
    ended_at: Micros
    """Of the call to the answering model, by which it is found in the recording."""
    tokens: Tokens
    reply: str = ""
    refusal: str | None = None
    """Why the endpoint would not take the prompt."""
    thought: bool = False
    """The system called its own model to search."""


class Traced(Value, frozen=True, tag="traced"):
    key: str
    """The answer, and all that its trace depends on."""
    trace: Trace


Entry = Settled | Dropped | Traced | Opened | Filed | Begun | Told | Listed | Answered


@dataclass
class Progress:
    """How far one system has got with one group."""

    opened: Opened | None = None
    user: str | None = None
    told: int = 0
    first_at: Micros = 0
    in_doubt_since: Micros | None = None
    """The next conversation was handed over then, and the system never said that it had it."""
    listing: tuple[str, ...] | None = None
    tokens: Tokens = field(default_factory=Tokens)
    answers: dict[tuple[int, int | None], tuple[Answered, tuple[str, ...]]] = field(
        default_factory=dict[tuple[int, int | None], tuple[Answered, tuple[str, ...]]]
    )
    """By question and k, each with the listing of the store that gave it."""
    models: set[str] = field(default_factory=set[str])
    """The parts of those that have been used, by this store or by one that it replaced."""

    def take(self, step: Step) -> None:
        match step:
            case Opened():
                self.opened, self.user, self.told, self.first_at = step, None, 0, 0
                self.in_doubt_since, self.listing, self.tokens = None, None, Tokens()
            case Filed():
                self.user = step.user
            case Begun():
                self.in_doubt_since, self.first_at = step.at, self.first_at or step.at
            case Told():
                self.told, self.in_doubt_since, self.tokens = self.told + 1, None, self.tokens + step.tokens
                self._used(memory=step.tokens.chat, embedding=step.tokens.embedding)
            case Listed():
                self.listing, self.tokens = step.memories, self.tokens + step.tokens
                self._used(memory=step.tokens.chat, embedding=step.tokens.embedding)
            case Answered():
                self.answers[step.question, step.k] = step, self.listing or ()
                self._used(answering=True, memory=step.thought, embedding=step.tokens.embedding)
            case _:
                pass

    def _used(self, **parts: int) -> None:
        self.models.update(part for part, amount in parts.items() if amount)


def store_key(system: Choice, group: Group) -> str:
    return f"{system.name}/{group.task}/{group.number}"


class Ledger:
    """Reading one creates nothing. Only `held` may add to it."""

    def __init__(self, db: Address) -> None:
        self.db, self.folder = db, local_file(db, "stress").absolute()
        self.stores, self._path = self.folder / "stores", self.folder / "ledger.jsonl"
        self._file: BinaryIO | None = None
        self._read()

    def _read(self) -> int:
        """The length of the whole lines. A kill may have cut the last one short."""
        self.settings: dict[str, str] = {}
        self.traces: dict[str, Trace] = {}
        self._progress: dict[str, Progress] = {}
        try:
            data = self._path.read_bytes() if self._path.exists() else b""
            whole = data[: data.rfind(b"\n") + 1]
            for entry in msgspec.json.Decoder(Entry).decode_lines(whole):
                self._take(entry)
        except OSError as error:
            raise InputError(f"Cannot read {self._path}: {error.strerror}.") from None
        except ValueError:
            raise InputError(f"{self._path} is damaged, or is another memtap's. Delete {self.folder}.") from None
        return len(whole)

    def _take(self, entry: Entry) -> None:
        if isinstance(entry, Settled):
            self.settings |= entry.settings
        elif isinstance(entry, Dropped):
            self._progress = {key: its for key, its in self._progress.items() if key.split("/")[0] not in entry.systems}
        elif isinstance(entry, Traced):
            self.traces[entry.key] = entry.trace
        else:
            self._progress.setdefault(entry.store, Progress()).take(entry)

    def progress(self, system: Choice, group: Group) -> Progress:
        return self._progress.setdefault(store_key(system, group), Progress())

    @property
    def is_begun(self) -> bool:
        return any(progress.opened for progress in self._progress.values())

    def forget(self, systems: Sequence[str]) -> Dropped:
        """In memory only: how things stand after a restart. Without its recording, no system's work is of use."""
        lost = () if exists(self.db) else (key.split("/")[0] for key in self._progress)
        self._take(dropped := Dropped(tuple(dict.fromkeys((*systems, *lost)))))
        return dropped

    def check(self, settings: Mapping[str, str]) -> None:
        if self.is_begun and not exists(self.db):
            raise InputError(
                f"{self.folder} holds an earlier run, but its recording {self.db} is gone. "
                "Give another --db, or add --restart to drop the earlier results."
            )
        for system, name in self._relied_on():
            if (value := settings.get(name)) not in (None, self.settings.get(name, value)):
                raise InputError(
                    f"{self.db} holds a run of {system} in which {name} was {self.settings[name]}. Now it is {value}, "
                    f"and the two cannot be mixed. Give another --db, or run {system} with --restart, which drops the "
                    "results of every system that the command names."
                )

    def _relied_on(self) -> Iterator[tuple[str, str]]:
        """Each system's settings that finished work depends on. Any other, such as a misspelt name, may be mended."""
        for key, progress in self._progress.items():
            if progress.told or progress.answers:
                system, task, _ = key.split("/")
                models = (f"the {part} model" for part in sorted(progress.models))
                yield from ((system, name) for name in (f"the system {system}", f"the task {task}", *models))

    @contextmanager
    def held(self, settings: Mapping[str, str], *, restart: Sequence[str] = ()) -> Generator[None]:
        """The systems in `restart` lose their results, unless the settings are refused even so."""
        try:
            self.folder.mkdir(mode=0o700, exist_ok=True)
            file = open(self._path, "ab", buffering=0, opener=private)  # noqa: SIM115
        except OSError as error:
            raise InputError(f"Cannot write in {self.folder}: {error.strerror}. Give another --db.") from None
        with file:
            self._lock(file)
            file.truncate(self._read())
            dropped = self.forget(restart) if restart else None
            self.check(settings)
            self._file = file
            try:
                if dropped:
                    self.add(dropped)
                    self._delete_unused_stores()
                if not settings.items() <= self.settings.items():
                    self.add(Settled(dict(settings)))
                yield
            finally:
                self._file = None

    def _delete_unused_stores(self) -> None:
        used = {progress.opened.name for progress in self._progress.values() if progress.opened}
        for folder in self.stores.glob("stress-*"):
            if folder.name not in used:
                shutil.rmtree(folder, ignore_errors=True)

    def _lock(self, file: BinaryIO) -> None:
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise InputError(f"Another stress run is using {self.db}. Wait, or give another --db.") from None
                time.sleep(0.1)

    @property
    def lock(self) -> int:
        """A descriptor that keeps other runs out for as long as any process has it."""
        assert self._file
        return self._file.fileno()

    def add(self, entry: Entry) -> None:
        line = msgspec.json.encode(entry) + b"\n"
        while line:
            line = line[os.write(self.lock, line) :]
        self._take(entry)
