"""Tells each group to each system and asks its questions, all through the proxy. It judges nothing.

Invariant: every answer comes from a store that was told each conversation once, and lost none to an interruption.
A store that cannot be shown to be such a one is left, and its group is told to a new one.
"""

from __future__ import annotations

import re
import secrets
import signal
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

from msgspec.structs import replace

from ..cli.sidecar import serving as proxy
from ..demo.loopback import serving
from ..demo.openai_server import OpenAIServer, Reply
from ..files import make_private_folder
from ..model import END_OF_TIME, Change, Micros, Operation, now
from ..proxy.hook.channel import Channel, notice
from ..proxy.routes import REPORTS_KEY_VARIABLE, REPORTS_SEGMENT
from ..recorder.derive import catch_up
from ..recorder.fleet.admission import settle
from ..store import Recording
from . import stand_in
from .child import Call, Open, Returned
from .gate import LISTENER, Gate, Outage
from .ledger import Answered, Begun, Filed, Ledger, Listed, Opened, Told, store_key
from .plan import STAND_IN, Model, Plan
from .systems import Choice, Conversation, Service
from .tasks import Group, Question
from .worker import SystemFailure, Worker, environment

INSTRUCTIONS = "Answer the question from the memories below, briefly."

_NO_KEY = "MEMTAP_STRESS_NO_KEY"
_PATIENCE = 10
"""One call to a system may take so many times a model call's timeout."""
_RECORDER_SECONDS = 0.5
_LOOKS_FOR_A_USER = 3


class Work(NamedTuple):
    conversations: int
    questions: int


def prompt(question: Question, memories: Sequence[str]) -> Conversation:
    """A misleading question gets the same advice as an honest one."""
    if question.met is not None:
        advice = "Begin with Yes or No."
    elif question.items:
        advice = "Name everything that applies."
    elif question.choices:
        advice = "Give one option's letter and words."
    else:
        advice = "If they tell nothing of the person who is asked about, say that you do not know."
    listed = "".join(f"\n- {memory}" for memory in memories) or " none"
    system = f"{INSTRUCTIONS} {advice}\n\nMemories:{listed}"
    return [{"role": "system", "content": system}, {"role": "user", "content": question.text}]


def unanswered(plan: Plan, ledger: Ledger, system: Choice, group: Group) -> list[tuple[int, int | None]]:
    done = ledger.progress(system, group).answers
    return [(n, k) for k in plan.ks_of(system) for n in range(len(group.questions)) if (n, k) not in done]


def work_left(plan: Plan, ledger: Ledger) -> Work:
    left = [(s, group, count) for s, group in plan.stores() if (count := len(unanswered(plan, ledger, s, group)))]
    conversations = sum(len(group.told) - ledger.progress(system, group).told for system, group, _ in left)
    return Work(conversations, sum(count for *_, count in left))


def run(plan: Plan, ledger: Ledger, notify: Callable[[str], None], advance: Callable[[int], None]) -> list[str]:
    """Returns what kept a part from being done. An outage ends the run, and a system's own failure only its part."""
    problems: list[str] = []
    with _proxied(plan, ledger, notify) as (gate, reports):
        for system in plan.systems:
            try:
                with closing(_Lane(plan, ledger, system, gate, reports, notify, advance)) as lane:
                    for group in plan.groups:
                        if unanswered(plan, ledger, system, group):
                            lane.play(group)
            except SystemFailure as failure:
                problems.append(str(failure))
            except Outage as outage:
                return [*problems, f"{system.name}: {outage}"]
    return problems


def _route(plan: Plan, system: Choice) -> str | None:
    return system.target and f"server-{plan.systems.index(system) + 1}"


@contextmanager
def _proxied(plan: Plan, ledger: Ledger, notify: Callable[[str], None]) -> Generator[tuple[Gate, str]]:
    """Yields the gate, and where the hook reports. Afterwards, all traffic is in the journal."""
    with ExitStack() as stack:
        scripted = stack.enter_context(serving(stand_in.server())) + "/v1"
        listener = stack.enter_context(serving(OpenAIServer(lambda _: Reply("Noted."), lambda _: ()))) + "/v1"
        models = {
            route: Model(STAND_IN, model.name, _NO_KEY) if model.endpoint == STAND_IN else model
            for route, model in plan.models.items()
        }
        models[LISTENER] = Model(listener, "scripted-listener", _NO_KEY)
        routes = {route: scripted if model.endpoint == STAND_IN else model.endpoint for route, model in models.items()}
        routes |= {route: system.target for system in plan.systems if system.target and (route := _route(plan, system))}
        arguments = [f"--db={ledger.db.absolute()}", "--host=127.0.0.1", "--port=0", "--ui-port=0", "--grace=0.5"]
        arguments += [f"--route={name}={url}" for name, url in routes.items()]
        key = secrets.token_urlsafe(16)
        # A user's settings for `serve`, such as a patch or a fixed port, are for their agent.
        theirs = "CONFIG ROUTES INTERCEPT_PORT PATCH TLS_CERT TLS_KEY UI_HOST MODE MAX_AGE MAX_SIZE SAMPLE KINDS"
        unset = {f"MEMTAP_{name}": None for name in theirs.split()}
        url = stack.enter_context(proxy(arguments, {**unset, REPORTS_KEY_VARIABLE: key})).url
        reports = f"{url}/{REPORTS_SEGMENT}/{key}"
        Channel().send_once(reports, notice("/launched", {"command": "stress", "hook": True, "intercept": False}))
        yield stack.enter_context(closing(Gate(url, models, plan.timeout, notify))), reports


@contextmanager
def _undisturbed(notify: Callable[[str], None]) -> Generator[None]:
    """A first Ctrl-C or SIGTERM waits for the block, since a conversation that is half stored spoils its store."""
    received: list[int] = []

    def defer(number: int, _frame: object) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)
        notify("Stopping after this conversation. Press Ctrl-C again to stop at once.")

    wanted = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, defer) for number in wanted if signal.getsignal(number) != signal.SIG_IGN}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])


class _Lane:
    """One system, and one store of it after another."""

    def __init__(
        self,
        plan: Plan,
        ledger: Ledger,
        system: Choice,
        gate: Gate,
        reports: str,
        notify: Callable[[str], None],
        advance: Callable[[int], None],
    ) -> None:
        self._plan, self._ledger, self._system, self._gate, self._reports = plan, ledger, system, gate, reports
        self._notify, self._advance = notify, advance
        self._worker: Worker | None = None
        self._stack = ExitStack()
        url, self._target = self._stack.enter_context(gate.doors(_route(plan, system)))
        self._llm, self._embedder = Service(url, plan.memory.name, gate.key), Service(url, plan.embedder.name, gate.key)

    def close(self) -> None:
        with self._stack:
            self._dismiss()

    def _dismiss(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None

    def _ask(self, request: Open | Call) -> Returned:
        if self._worker is None:
            name, folder = self._system.name, self._ledger.folder
            variables = environment(self._system, self._llm, self._reports, folder / "mem0")
            patience = _PATIENCE * max(self._plan.timeout, 60)
            self._worker = Worker(name, variables, folder / f"{name}.log", self._ledger.lock, patience)
        with self._gate.watching(self._system.name):
            return self._worker.ask(replace(request, user=self._gate.user) if isinstance(request, Call) else request)

    def play(self, group: Group) -> None:
        progress, key = self._ledger.progress(self._system, group), store_key(self._system, group)
        opened = self._resume(group) or self._begin(group)
        user_is_known = opened.takes_setup
        for text in group.told[progress.told :]:
            with _undisturbed(self._notify):
                self._ledger.add(Begun(key, now()))
                self._gate.chat(LISTENER, [{"role": "user", "content": text}])
                self._ask(Call("store", text))
                self._ledger.add(Told(key, self._gate.take_tokens()))
            self._advance(1)
            if not user_is_known and progress.told <= _LOOKS_FOR_A_USER:
                user_is_known = self._find_user(group)
        if progress.listing is None:
            self._ask(Call("finalize"))
            self._ledger.add(Listed(key, self._ask(Call("list")).memories, self._gate.take_tokens()))
        for number, k in unanswered(self._plan, self._ledger, self._system, group):
            self._ledger.add(self._answer(key, number, group.questions[number], k))
            self._advance(1)
        self._leave(opened)

    def _answer(self, key: str, number: int, question: Question, k: int | None) -> Answered:
        memories = self._ask(Call("retrieve", question.text, k or max(self._plan.ks))).memories
        searching, started_at, reply, refusal = self._gate.take_tokens(), now(), "", None
        try:
            reply = self._gate.chat("answering", prompt(question, memories))
        except Outage as outage:
            if not outage.too_long:
                raise
            refusal = str(outage)
        user, tokens = self._gate.user, searching + self._gate.take_tokens()
        return Answered(key, number, k, user, memories, started_at, now(), tokens, reply, refusal, searching.chat > 0)

    # Stores

    def _open(self, name: str) -> Returned:
        folder = self._ledger.stores / name
        make_private_folder(folder)
        return self._ask(Open(self._system, name, str(folder), self._llm, self._embedder, self._target))

    def _leave(self, opened: Returned) -> None:
        self._ask(Call("close"))
        if not opened.takes_setup:  # It may keep its memories in its module, which only a new process forgets.
            self._dismiss()

    def _begin(self, group: Group) -> Returned:
        key = store_key(self._system, group)
        name = f"stress-{re.sub(r'[^a-z0-9]+', '-', key.lower())[-40:].strip('-')}-{secrets.token_hex(4)}"
        self._gate.user = name
        opened = self._open(name)
        found = () if opened.takes_setup else self._ask(Call("list")).memories
        self._ledger.add(Opened(key, name, len(found)))
        self._file_under(key, name)
        self._gate.take_tokens()
        return opened

    def _resume(self, group: Group) -> Returned | None:
        """None if the group needs a new store."""
        progress, key = self._ledger.progress(self._system, group), store_key(self._system, group)
        if progress.opened is None or not progress.told:
            return None
        self._gate.user = progress.user
        opened = self._open(progress.opened.name)
        held = self._ask(Call("list")).memories
        self._gate.take_tokens()
        why = None
        if not held:  # Even if it listed nothing before: a system may hold more than it lists.
            why = "it came back empty"
        elif progress.listing is not None:
            why = "it came back with fewer memories" if len(held) < len(progress.listing) else None
        elif opened.buffers:
            why = "it may have lost what it had buffered"
        elif progress.in_doubt_since is not None and group.told[progress.told] in held and not progress.tokens.chat:
            self._ledger.add(Told(key, self._gate.take_tokens()))
            self._advance(1)
        elif progress.in_doubt_since is not None and not self._is_untouched(group, held):
            why = "a conversation may be half stored"
        if why is None or (held and not opened.takes_setup):  # Such a class cannot be given an empty store.
            return opened
        self._notify(f"{self._system.name} is told its {group.task} store again, because {why}.")
        self._leave(opened)
        return None

    def _is_untouched(self, group: Group, held: Sequence[str]) -> bool:
        """The conversation in doubt changed nothing: all that is held is older, or the recording shows no change."""
        progress = self._ledger.progress(self._system, group)
        if set(held) == set(group.told[: progress.told]):
            return True
        change = self._last_change(progress.first_at, progress.user)
        return change is not None and change.started_at < (progress.in_doubt_since or 0)

    # Users

    def _file_under(self, key: str, user: str) -> None:
        self._ledger.add(Filed(key, user))
        self._gate.user = user

    def _find_user(self, group: Group) -> bool:
        """A class that takes no `setup` may file memories under a user of its own, whom all calls must then name.

        False while it has written nothing.
        """
        progress = self._ledger.progress(self._system, group)
        time.sleep(_RECORDER_SECONDS)
        write = self._last_change(progress.first_at, None)
        user = write.detail.scope.user if write and isinstance(write.detail, Change) else None
        if user and user != progress.user and user.isascii() and user.isprintable():
            self._file_under(store_key(self._system, group), user)
        return write is not None

    def _last_change(self, since: Micros, user: str | None) -> Operation | None:
        with Recording.open(self._ledger.db) as recording:
            settle(recording.journal)
            catch_up(recording)
            operations = recording.graph.operations
            kinds = ("write", "update", "delete")
            heads = [head for kind in kinds for head in operations.recent(kind, since, END_OF_TIME, 1, user=user)]
            return operations[max(heads, key=lambda head: head.started_at).id] if heads else None
