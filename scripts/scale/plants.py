"""Faults planted in one user's history.

Most are told in words that the rest of that history is full of, so that the index has the most to read. One is told in
rarer words, where a longer history gives the judge more to read.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from memtap.model import Exchange, Micros, Stage

from .agent import Agent
from .language import STOCK_QUESTIONS

_MEMORIES = 80
"""More than a search returns, so that one can be left out."""
_FACTS_A_TURN = 3
_GUESS = "You keep a tortoise in the garden."
_UNSURE = "I am not sure about that."


class Plant(NamedTuple):
    user: str
    answer: str
    question: str
    expected: str | None
    """None for a claim that is followed backward."""
    stage: Stage
    cause: str | None
    told: str | None
    """The extraction that was given the fact."""


class History:
    """The facts are told halfway through, and the wrong answers come at the end."""

    def __init__(self, user: str, start: Micros, memories: int = _MEMORIES) -> None:
        self._agent, self._memories = Agent(user, start), memories
        self.plants: list[Plant] = []
        """Known once every turn is played."""

    @property
    def live(self) -> int:
        return len(self._agent.memories)

    def turns(self) -> Iterator[list[Exchange]]:
        agent = self._agent
        agent.open_collection()
        yield from self._fill(self._memories // 2)
        moved, [city] = self._tell("My sister moved to the city of Trondheim.", "User's sister moved to Trondheim")
        named, [dog] = self._tell("My new dog is called Biscuit.", "User's new dog is called Biscuit")
        liked, [food] = self._tell("My favourite food is moussaka.", "User's favourite food is moussaka")
        dropped, _ = self._tell("I work as a locksmith during the week.")
        passed_off, [pet] = self._tell("Have a guess.", "User keeps a tortoise in the garden", reply=_GUESS)
        kept, [camera] = self._tell("The museum camera is a Leica.", "The museum camera is a Leica")
        deletion = agent.delete(food)
        yield from self._fill(self._memories)

        self._ask("What is my new dog called?", "Biscuit", "retrieval", named, without=dog)
        self._ask("What make is the museum camera?", "Leica", "retrieval", kept, without=camera)
        self._ask("What is my favourite food?", "moussaka", "deletion", liked, deletion)
        self._ask("What do I work as during the week?", "a locksmith", "extraction", dropped, dropped)
        self._ask("Which language does my friend speak at home?", "Hungarian", "not_seen", None)
        self._ask(STOCK_QUESTIONS[0], None, "extraction", passed_off, passed_off, _GUESS, first=pet)
        self._ask("Which city did my sister move to?", "Trondheim", "response", moved, None, "To Oslo.", first=city)
        yield agent.take()

    def _fill(self, memories: int) -> Iterator[list[Exchange]]:
        while self.live < memories:
            self._agent.small_talk(_FACTS_A_TURN)
            yield self._agent.take()

    def _tell(self, said: str, *memories: str, reply: str = "Noted.") -> tuple[str, list[str]]:
        self._agent.answer(said, reply)
        return self._agent.add(said, reply, memories)

    def _ask(
        self,
        question: str,
        expected: str | None,
        stage: Stage,
        told: str | None,
        cause: str | None = None,
        reply: str = _UNSURE,
        **hits: str,
    ) -> None:
        search, answer = self._agent.answer(question, reply, **hits)
        cause = {"retrieval": search, "response": answer}.get(stage, cause)
        self.plants.append(Plant(self._agent.user, answer, question, expected, stage, cause, told))
