"""Whom the graph credits with each operation, text and memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from msgspec.structs import replace

from ...attribution.lineage.clues import STEP
from ...model import Micros, exchange_of
from ...store import Head, Journal, Recording
from ...store.ownership import Filed, Said
from ...store.sweep import Selection
from .contents import users_in

_MODEL_KINDS = ("generate", "extract", "summarize", "embed")


class Calls:
    def __init__(self, recording: Recording, users: Collection[str]) -> None:
        self.graph, self.users = recording.graph, frozenset(users)
        self.heads = {head.id: head for head in self.graph.sweep.heads(Selection())}
        self._credit_by_body(recording.journal)
        self.by_exchange: defaultdict[str, list[Head]] = defaultdict(list)
        self._sessions: defaultdict[str, set[str]] = defaultdict(set)
        for head in self.heads.values():
            self.by_exchange[exchange_of(head.id)].append(head)
            if head.scope.session and (user := _firm_user(head)):
                self._sessions[head.scope.session].add(user)
        self.everyone = {user for head in self.heads.values() if (user := head.scope.user)}
        self.misfiled = self._misfiled()
        """Operations under one user's id that carry another's words, each with that speaker."""
        self.memories: list[Filed] = []
        """The versions that were filed under the users, or made from their words."""
        self.others_values: set[str] = set()
        """The strings in everybody else's metadata."""
        self.needed: set[str] = set()
        """Operations that changed what another user holds, or was given."""
        self.leaked: defaultdict[str, list[tuple[Head, str]]] = defaultdict(list)
        """By exchange, each search that is not theirs with a text of theirs that it returned."""
        self._filings: set[tuple[str, str]] = set()
        """The user of each write, with the one under whom it filed its memory."""
        self._read_memories()

    def user_of(self, operation: str | None) -> str | None:
        """Unless it is only guessed."""
        head = self.heads.get(operation or "")
        return head and _firm_user(head)

    def speaker_of(self, operation: str | None) -> str | None:
        return self.misfiled.get(operation or "") or self.user_of(operation)

    def author_of(self, said: Said) -> str | None:
        return self.speaker_of(said.operation) or (said.filed_under if said.role == "memory" else None)

    def owners_of(self, head: Head) -> set[str]:
        """Where the graph names no user, the calls that took an embedding may, or a session that has only one."""
        if user := _firm_user(head):
            return {user}
        if head.kind == "embed":
            takers = {_firm_user(link.other) for link in self.graph.links.out_of(head.id) if not link.guessed}
            if known := {user for user in takers if user}:
                return known
        in_session = self._sessions.get(head.scope.session or "", set())
        return in_session if len(in_session) == 1 else set()

    def aliases_of(self, user: str) -> list[str]:
        """An agent may name a user one way in its header and another in its store. The two then only occur together."""
        ids = {id for filing in self._filings if user in filing for id in filing}
        return sorted(ids - {user}) if sum(not ids.isdisjoint(filing) for filing in self._filings) == 1 else []

    def shows_others(self, head: Head) -> bool:
        """It returned another user's memory, or was fed by a search that did."""
        sources = (link.other for link in self.graph.links.into(head.id)) if head.kind == "generate" else [head]
        searches = (source.id for source in sources if source.kind in ("retrieve", "read"))
        owners = {version.scope.user for search in searches for version in self.graph.memories.returned_by(search)}
        return bool(owners - self.users - {None})

    def _credit_by_body(self, journal: Journal) -> None:
        """A model API has a field for the end user. Lineage ignores it, since an agent may put any label there."""
        unowned = [h for h in self.heads.values() if h.kind in _MODEL_KINDS and not _firm_user(h)]
        named: dict[str, str] = {}
        for id in {exchange_of(head.id) for head in unowned}:
            if (exchange := journal.get(id)) and len(found := users_in(replace(exchange, response_body=b""))) == 1:
                named[id] = found.pop()
        holds_ids = not self.users.isdisjoint(named.values())
        known = {head.scope.user for head in self.heads.values()}
        for head in unowned:
            if (user := named.get(exchange_of(head.id))) and (holds_ids or user in known):
                self.heads[head.id] = replace(head, scope=replace(head.scope, user=user), basis="stated")

    def _misfiled(self) -> dict[str, str]:
        """One user says it in a chat and never stores it; moments later another stores it, who never said it."""
        chats: defaultdict[int, list[tuple[str | None, Micros]]] = defaultdict(list)
        stored: defaultdict[int, list[tuple[str, Micros]]] = defaultdict(list)
        for said in self.graph.ownership.statements():
            if said.role == "user" and said.kind == "generate":
                chats[said.digest].append((self.user_of(said.operation), said.at))
            elif said.role in ("user", "memory"):
                stored[said.digest].append((said.operation, said.at))
        found: dict[str, str] = {}
        for digest in chats.keys() & stored.keys():
            speakers, storers = {user for user, _ in chats[digest]}, {self.user_of(id) for id, _ in stored[digest]}
            if len(speakers) == 1 and (speaker := speakers.pop()) and speaker not in storers:
                for operation, at in stored[digest]:
                    if self.user_of(operation) and any(0 <= at - then <= STEP for _, then in chats[digest]):
                        found |= dict.fromkeys(self._rest_of_add(operation), speaker)
        return found

    def _rest_of_add(self, operation: str) -> list[str]:
        found = [operation]
        for current in found:
            if self.heads[current].kind == "extract":
                later = (link.other for link in self.graph.links.out_of(current))
                found += [h.id for h in later if h.kind in ("extract", "write", "update") and h.id not in found]
        return found

    def _read_memories(self) -> None:
        of_others: set[tuple[int, str]] = set()
        for version in self.graph.ownership.versions():
            self.everyone.update(filter(None, [version.user]))
            if version.user and (writer := self.user_of(version.written_by)):
                self._filings.add((writer, version.user))
            if (self.speaker_of(version.written_by) or version.user) in self.users:
                self.memories.append(version)
            else:
                values = (v for held in version.fields.values() for v in (held if isinstance(held, tuple) else [held]))
                self.others_values.update(value for value in values if isinstance(value, str))
            if version.user and version.user not in self.users:
                of_others.add(version.memory)
        self.needed.update(v.written_by for v in self.memories if v.written_by and v.memory in of_others)
        self.needed.update(id for id, speaker in self.misfiled.items() if speaker not in self.users)
        numbered = {version.number: version for version in self.memories}
        for search, number in self.graph.ownership.returning(numbered):
            version = numbered[number]
            if (user := self.user_of(search)) not in self.users:
                self.leaked[exchange_of(search)].append((self.heads[search], version.text or ""))
                if user and version.written_by and version.user is None:
                    self.needed.add(version.written_by)


def _firm_user(head: Head) -> str | None:
    return None if head.basis == "guessed" else head.scope.user
