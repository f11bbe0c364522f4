"""Model calls that went wrong with a status of 200."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from ...interceptors.structmem import is_about_relations
from ...model import END_OF_TIME, Extraction, Message, ModelCall, Operation
from ...text import counted, words
from ..fates import FLAWS, extraction_of, store_is_visible
from ..lineage import clues
from .audit import Audit, Fault, quoted
from .wording import is_personal, sentences, states, substance

_FAR_BELOW = 0.7
"""Of the fewest tokens that a prompt can have. The rest is room for counts that are estimates."""
_WORTH_MENTIONING = 100
"""Tokens. A smaller shortfall is no context window."""
_BELOW = 0.9
"""The same, for a count that is the size of a context window."""
_WINDOW_STEPS, _WINDOW_SLACK = (512, 1000), 8
"""Context windows are multiples of a step, and a server keeps back a few tokens."""
_NO_WINDOW = 32
_SAMPLED = 200
_MOST_TOKENS_A_WORD = 3
_LETTERS_A_TOKEN = 4
"""At most, in scripts without spaces."""


def cut_off(audit: Audit, operation: Operation, call: ModelCall) -> Iterator[Fault]:
    extraction = call.extraction
    if extraction and extraction.flaw == "truncated" and _is_lost(audit, operation, call, extraction):
        cap = f"its cap of {call.max_tokens:,} tokens" if call.max_tokens else "its token cap"
        message = f"An extraction by {call.model} was cut off at {cap}, and nothing was stored{_loss(extraction)}."
        yield Fault(operation, f"{call.model}", message)


def unusable(audit: Audit, operation: Operation, call: ModelCall) -> Iterator[Fault]:
    extraction = call.extraction
    if extraction is None or extraction.flaw is None or extraction.flaw == "truncated":
        return
    readable = extraction.flaw == "wrapped" or bool(extraction.candidates and extraction.homemade)
    if readable:
        # Some parsers read such a reply, so only the missing write shows the fault.
        visible = audit.graph.survey.places() if extraction.homemade else store_is_visible(audit.graph, operation)
        at_stake = bool(extraction.candidates and visible)
    else:
        at_stake = bool(extraction.candidates or extraction.facts) or _tells_something(extraction)
    if at_stake and _is_lost(audit, operation, call, extraction) and (not readable or audit.is_over(operation)):
        message = f"An extraction by {call.model} stored nothing, because {FLAWS[extraction.flaw]}{_loss(extraction)}."
        yield Fault(operation, f"{call.model}: {extraction.flaw}", message)


def _tells_something(extraction: Extraction) -> bool:
    said = (sentence for message in extraction.new if message.role == "user" for sentence in sentences(message.text))
    return any(states(sentence) or (is_personal(sentence) and substance(sentence)) for sentence in said)


def _is_lost(audit: Audit, operation: Operation, call: ModelCall, extraction: Extraction) -> bool:
    """The library made nothing of the reply, and no other try saved its facts."""
    if not operation.ok or audit.graph.links.out_of(operation.id) or audit.may_hide_sequel(operation):
        return False
    facts = extraction.facts or [candidate.text for candidate in extraction.candidates]
    known = [audit.holds(operation.scope.user, fact, operation.ended_at) for fact in facts]
    # A reply that was cut off would have gone on to further facts.
    if known and all(known) and (extraction.facts or extraction.flaw != "truncated"):
        return False
    return not was_input_cut(audit, operation, call) and not _was_retried(audit, operation, call, extraction)


def _was_retried(audit: Audit, operation: Operation, call: ModelCall, extraction: Extraction) -> bool:
    clue = clues.handed_over(extraction.new) if extraction.new else clues.of_text("facts", *extraction.facts)
    for head in audit.graph.operations.with_clue(clue, operation.ended_at + 1, END_OF_TIME, clues.LOOK_ALIKES):
        if head.ok and operation.scope.user in (None, head.scope.user):
            other = audit.operation(head.id)
            if isinstance(other.detail, ModelCall) and is_about_relations(other.detail) != is_about_relations(call):
                continue
            again = extraction_of(other)
            if again and (again.flaw is None or audit.graph.links.out_of(head.id)):
                return True
    return False


def _loss(extraction: Extraction) -> str:
    facts = extraction.facts or [candidate.text for candidate in extraction.candidates]
    if facts:
        return f"; it had {counted(len(facts), 'fact')}, such as {quoted(facts[0])}"
    said = [message.text for message in extraction.new if message.role == "user"]
    return f"; the user had said {quoted(said[0])}" if said else ""


def input_cut(audit: Audit, operation: Operation, call: ModelCall) -> Iterator[Fault]:
    if was_input_cut(audit, operation, call):
        message = (
            f"The server of {call.model} read {counted(call.prompt_tokens or 0, 'token')} of a prompt "
            f"that has at least {sum(map(_fewest_tokens, call.messages)):,}."
        )
        yield Fault(operation, f"{call.model}", message)


def was_input_cut(audit: Audit, operation: Operation, call: ModelCall) -> bool:
    read = call.prompt_tokens
    if not (operation.ok and read and call.messages):
        return False
    sent = sum(map(_fewest_tokens, call.messages))
    if sent - read < _WORTH_MENTIONING:
        return False
    if any(read >= step - _WINDOW_SLACK and -read % step <= _WINDOW_SLACK for step in _WINDOW_STEPS):
        return read <= sent * _BELOW and not audit.once(_is_made_up, (call.model, read))
    if read > sent * _FAR_BELOW or audit.once(_is_made_up, (call.model, read)):
        return False
    if call.extraction and not call.extraction.candidates and _tells_something(call.extraction):
        return True
    # Some servers leave a cached prefix out of the count, which is then about that of the last message.
    last = _fewest_tokens(call.messages[-1])
    return not last * _FAR_BELOW <= read <= last * _MOST_TOKENS_A_WORD + _WORTH_MENTIONING


def _is_made_up(audit: Audit, reported: tuple[str | None, int]) -> bool:
    """Some gateways and test servers give one count for every call. It shows in calls that it cannot be true of."""
    model, read = reported
    disproved = False
    for operation in islice(audit.graph.operations.newest(kinds=("generate", "extract", "summarize")), _SAMPLED):
        call = operation.detail
        if isinstance(call, ModelCall) and call.model == model and call.prompt_tokens:
            if call.prompt_tokens != read:
                return False
            fruitful = read < min(_WINDOW_STEPS) and bool(call.extraction and call.extraction.candidates)
            disproved |= fruitful or read > sum(len(message.text) for message in call.messages)
    return disproved or read < _NO_WINDOW


def _fewest_tokens(message: Message) -> int:
    """No tokenizer in common use joins two words that a space parts."""
    spaced = len(message.text.split())
    return spaced if spaced * 20 > len(message.text) else max(spaced, len(words(message.text)) // _LETTERS_A_TOKEN)
