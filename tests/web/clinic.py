"""A recording of several users and agents, with every kind of leak between them that memtap can see."""

from collections import defaultdict

from memtap.filters import Filter
from memtap.model import Change, Feedback, Message, Operation, Scope
from msgspec.structs import replace

from tests.support import journalled
from tests.support.traffic import STORE, Traffic, notes, said

ADA, BOB, CYD = "ada-zq", "bob-zq", "cyd-zq"
NURSE, BANKER = "nurse-zq", "banker-zq"


class Clinic(Traffic):
    """Each party is a user with an agent. `secrets` has all that is theirs: a marker in each text, and every id."""

    def __init__(self, recording):
        super().__init__(recording)
        self.party, self.secrets, self.ids, self.memories = (None, None), *(defaultdict(list) for _ in range(3))
        self.create()
        for user, agent, marker in ((ADA, NURSE, "aardvark"), (ADA, BANKER, "axolotl"), (BOB, NURSE, "bandicoot")):
            self._live(user, agent, marker)
        self._live(CYD, BANKER, "capybara")
        self.clean = self.answer_of_ada("What is my pet?", "A cat.", ["aardvark-pet"])
        self._leak()

    def be(self, user, agent):
        self.party = user, agent
        self.wait(1)

    def add(self, kind, detail, *, user=None, **fields):
        return self.batch(kind, (self.party, detail), **fields)[0]

    def batch(self, kind, *records, **fields):
        """One call. Each record is a party and a detail."""
        call, started, self.now = f"call{next(self._numbers):04}", self.now, self.now + 20_000
        blank = Operation("", kind, "test", started, started + 10_000, None, request_id=f"req-{call[4:]}", **fields)
        operations = [
            replace(blank, id=f"{call}.{place}", detail=detail, scope=Scope(*party))
            for place, (party, detail) in enumerate(records)
        ]
        self.see(operations=tuple(operations))
        for (party, _), operation in zip(records, operations, strict=True):
            self.ids[party].append(operation.id)
            self.secrets[party] += [operation.id] + [operation.request_id] * (len(records) == 1)
        return [operation.id for operation in operations]

    def _live(self, user, agent, marker):
        self.be(user, agent)
        pet, old = f"{marker}-pet", f"{marker}-old"
        self.secrets[self.party].append(marker)
        self.memories[self.party] += [pet, old]
        self.stores, others = {}, self.stores
        self.ask(user, f"I keep a {marker} and I am allergic to {marker} fur.", f"What a {marker}!")
        self.remember(user, f"I keep a {marker} and I am allergic to {marker} fur.", **{pet: f"Has a {marker}"})
        self.write(user, pet, f"User keeps a pet {marker} named Zoë {marker}son", mode="patch")
        self.write(user, old, f"Once sold a {marker}", fields={"tag": f"{marker}-tag"})
        self.delete(old)
        _, answer = self.ask(user, f"What am I allergic to, with my {marker}?", f"No {marker} allergy.", [pet])
        self.recording.journal.feedback.add(Feedback(answer, self.now, expected=f"{marker} fur", note=marker))
        self.stores |= others
        self.flagged = getattr(self, "flagged", {}) | {self.party: answer}

    def answer_of_ada(self, question, reply, hits, **search):
        self.be(ADA, NURSE)
        return self.ask(ADA, question, reply, hits, **search)[1]

    def _leak(self):
        bobs, cyds = self.stores["bandicoot-pet"][0], self.stores["capybara-pet"][0]
        both = Filter("in", "user_id", (ADA, BOB))
        self.leaked = self.answer_of_ada("Which pet is mine?", bobs, ["bandicoot-pet", "aardvark-pet"], filter=both)
        self.recording.journal.feedback.add(Feedback(self.leaked, self.now, claim=bobs))
        self.answer_of_ada("And at the bank?", "Unsure.", ["axolotl-pet"])

        # A tool's result spells out the record in JSON, and the next turn repeats it.
        asked = [notes([]), Message("user", "Look my pet up, please.")]
        _, asks = self.tool_call(asked, "recall", query="pets of mine")
        self.search(ADA, "pets of mine", ["bandicoot-pet"], filter=None)
        record = f'[{{"id": "bandicoot-pet", "user_id": "{BOB}", "memory": "{bobs.replace("ë", "~u00eb")}"}}]'
        history = [*asked, asks, Message("tool", record.replace("~", "\\"), tool_call_id=asks.tool_calls[0].id)]
        self.chat(history, "I found one.")
        self.chat([*history, Message("assistant", "I found one."), Message("user", "Thanks a lot.")], "Welcome.")

        # An extractor is shown it, and a prompt has it cut short.
        self.search(ADA, "user: I moved to Porto. ", ["bandicoot-pet"], filter=None)
        self.extract(said("I moved to Porto."), ["Lives in Porto"], existing=(bobs,))
        self.answer("Anything else?", "No.", [f"{bobs[:26]}…"])

        # A shared cache hands Cyd's hits to Ada's prompt, with no edge.
        self.be(CYD, BANKER)
        self.search(CYD, "capybara facts", ["capybara-pet"])
        self.be(ADA, NURSE)
        self.answer("Tell me a fact.", "None.", [f"[2026] {cyds}"])

        # Bob's words are filed under Ada, and one call holds a record of each.
        self.be(BOB, NURSE)
        self.write(ADA, "bandicoot-misfiled", "Owes the vet for a bandicoot operation")
        self.answer_of_ada("Do I owe anything?", "Perhaps.", ["bandicoot-misfiled"])
        parties = {(ADA, NURSE): "aardvark", (CYD, BANKER): "capybara"}
        records = [(p, Change(STORE, "insert", f"{m}-batch", f"Feeds the {m}", Scope(*p))) for p, m in parties.items()]
        self.batch("write", *records)
        self.batch("write", *records, ok=False, error="The id capybara-batch is taken.")

        # Calls of nobody, of a guessed user, and one that could not be read.
        self.be(None, None)
        self.secrets[self.party].append("narwhal")
        self.memories[self.party].append("narwhal-doc")
        self.write(None, "narwhal-doc", "The narwhal ward opens at nine")
        self.chat(said("Is my narwhal well?"), "Your narwhal is well.")
        guessed = self.chat(said("Is my narwhal still well?"), "It is a healthy narwhal.")
        with self.graph.writing():
            self.graph.operations.set_scope(guessed, Scope(ADA, NURSE), "guessed")
            self.graph.statements.move(guessed, ADA)
            call = replace(journalled.answer("?", "!"), target="/v9/narwhal", started_at=self.now)
            self.graph.add_unread(call, "ValueError: narwhal")
        self.answer_of_ada("When does the ward open?", "Early.", ["narwhal-doc"])
        self.be(BOB, NURSE)
        self.ask(BOB, "Is my bandicoot the last?", "The last bandicoot.")
