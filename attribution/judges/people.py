"""Who a fact is about, and whether a sentence is about someone else."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from . import grammar, lexicon
from .reading import Sentence
from .tokens import Word

Fit = Literal["same", "unclear", "other"]
_OWNERS = grammar.among("my his her their our your 's")
_SELF = grammar.FIRST_PERSON | {"user"}
_BEFORE_NAME = grammar.among(", is 's name called named now")
_PETS, _OWNS = lexicon.keys("dog cat"), grammar.among("own owns adopted rescued")
_THIRD_PERSON = grammar.among("he she his her him himself herself")
_NOT_BEFORE_PERSON = grammar.among("in at to the a an from on of")


class Subject(NamedTuple):
    names: tuple[str, ...] = ()
    """The people named, the main one first."""
    relative: str | None = None
    """The key of "sister" in "Where does my sister live?"."""
    known: frozenset[str] = frozenset()
    """Every key in the fact, its question and its source: none of these marks a stranger."""
    quoted: bool = False
    """The question asks what the main person said or thinks."""


def same_name(a: str, b: str) -> bool:
    """Short forms count: "Mel" for "Melanie"."""
    return a == b or (min(len(a), len(b)) >= 3 and (a.startswith(b) or b.startswith(a)))


def names_in(sentence: Sentence) -> list[Word]:
    """Capitalized words that stand where a person would, as in "did Ana" and "Ana's"."""
    words = sentence.words
    found: list[Word] = []
    for at, word in enumerate(words):
        if not (sentence.english and word.key and word.titled) or word.quantity:
            continue
        before = words[at - 1] if at else None
        if before is None:
            person = _opens_with_name(words)
        elif words[at + 1 : at + 2] and words[at + 1].plain == "'s":
            person = before.plain not in ("the", "a")
        else:
            follows_name = bool(found) and (before is found[-1] or before.plain in ("and", "to", "with"))
            person = follows_name or (not found and before.plain not in _NOT_BEFORE_PERSON and not before.capitalized)
            person = person or before.plain in grammar.AUXILIARIES | grammar.QUESTION_WORDS
        if person:
            found.append(word)
    return found


def _opens_with_name(words: Sequence[Word]) -> bool:
    """A capital proves nothing at the start, so ask for a verb next: "Ana lives", but not "Lives in"."""
    if len(words) < 3 or not words[0].key or not words[0].titled or words[0].quantity:
        return False
    first, following = words[0], words[2] if words[1].capitalized and words[1].key else words[1]
    if first.plain.endswith(("ing", "ed")) or first.plain == "given" or lexicon.synonyms(first.key):
        return False
    if lexicon.alternatives(first.key) and _THIRD_PERSON.isdisjoint(word.plain for word in words):
        return False  # "Sofia" is a city, until a "she" follows.
    if following.plain in grammar.AUXILIARIES or following.plain in (
        "'s",
        "and",
        "only",
        "recently",
        "also",
        "just",
        "says",
        "said",
    ):
        return following.plain not in ("are", "were")
    irregular = lexicon.key(following.plain)[:3] != following.plain[:3]
    return bool(following.key) and (following.plain.endswith(("s", "ed")) or irregular) and first.plain[-2:] != "ks"


def starts_afresh(sentence: Sentence) -> bool:
    return _opens_with_name(sentence.words) or any(word.plain == "user" for word in sentence.words[:2])


def relative_in(sentence: Sentence) -> str | None:
    """The relative or friend who is the subject, as in "my sister is" or "does Ana's son"."""
    words = sentence.words
    # A memory drops its "User's": "Sister lives in Toronto", "Friend Jo is vegan".
    verb = next((word.plain for word in words[1:3] if not word.capitalized), "")
    if words and words[0].key in lexicon.PEOPLE and (verb in grammar.AUXILIARIES or verb.endswith(("s", "ed"))):
        return words[0].key
    for at, word in enumerate(words[:7]):
        if word.key in lexicon.PEOPLE and any(owner.plain in _OWNERS for owner in words[max(0, at - 2) : at]):
            earlier = words[: at - 1 if words[at - 1].plain in _OWNERS - {"'s"} else max(0, at - 2)]
            acted = any(
                other.plain in _SELF - _OWNERS - {"user"} or other.plain in ("with", "and") for other in earlier
            )
            joint = words[at + 1 : at + 2] and words[at + 1].plain in ("and", ",")
            has_verb = any(other.key and not other.capitalized for other in earlier)
            return None if acted or joint or has_verb else word.key
    return None


def fit(subject: Subject, sentence: Sentence, nearby: Sequence[Sentence]) -> Fit:
    """Whether a sentence, read with those near it, is about the fact's subject."""
    by_relative = _fit_relative(subject, sentence, nearby)
    return _fit_name(subject, sentence, nearby) if by_relative == "same" else by_relative


def tells_of_another(subject: Subject, earlier: Sequence[Sentence], sentence: Sentence) -> bool:
    """The "she" of a sentence is the last one named, and that is nobody whom the fact concerns."""
    if not subject.names or not sentence.plain.isdisjoint(_SELF | grammar.SECOND_PERSON):
        return False
    if sentence.speaker or not (leads := [other.words[0] for other in earlier if _opens_with_name(other.words)]):
        return False
    named = (word.plain for other in (*earlier, sentence) for word in other.words if word.capitalized)
    return leads[0].key not in subject.known and not any(same_name(a, b) for a in named for b in subject.names)


def _fit_relative(subject: Subject, sentence: Sentence, nearby: Sequence[Sentence]) -> Fit:
    relative = relative_in(sentence)
    if relative and not _kin(relative) & subject.known and not _is_introduced(relative, sentence, subject):
        feels = ("it", "that", "which")  # "My brother is ill, it worries me" is still about the brother.
        ends = [
            at for at, word in enumerate(sentence.words) if word.plain in feels and sentence.words[at - 1].plain == ","
        ]
        main = sentence.words[: min(ends, default=None)]
        involved = sum(word.plain in _SELF or word.plain in ("her", "him") for word in main) > 1
        involved = involved or not sentence.plain.isdisjoint(("we", "they"))
        return "same" if involved and not subject.relative else "other"
    if subject.relative and not relative:
        mentioned = any(word.key in _kin(subject.relative) for other in nearby for word in other.content)
        mentioned = mentioned or (subject.relative in _PETS and not sentence.plain.isdisjoint(_OWNS))
        if not mentioned and sentence.words and sentence.words[0].plain in ("i", "user"):
            return "other" if sentence.plain.isdisjoint(("her", "him", "them", "his", "she", "he")) else "unclear"
    return "same"


def _is_introduced(relative: str, sentence: Sentence, subject: Subject) -> bool:
    """The fact knows the relative by name: "my dog Biscuit", "my manager is Priya"."""
    at = next(at for at, word in enumerate(sentence.words) if word.key == relative)
    name = next((word for word in sentence.words[at + 1 : at + 5] if word.plain not in _BEFORE_NAME), None)
    return name is not None and name.capitalized and name.key in subject.known


def _speaks_of(sentence: Sentence, names: Sequence[str]) -> bool:
    """Whether one of the names is talked about, as in "I hear Ana sings", and not just greeted."""
    return any(word.following and word.plain in names for word in sentence.words[1:])


def _opens_with(sentences: Sequence[Sentence], name: str) -> bool:
    return any(_opens_with_name(other.words) and same_name(other.words[0].plain, name) for other in sentences)


def _kin(relative: str) -> frozenset[str]:
    return lexicon.synonyms(relative) | lexicon.related(relative) | {relative}


def _fit_name(subject: Subject, sentence: Sentence, nearby: Sequence[Sentence]) -> Fit:
    if not subject.names:
        return "same"
    main = subject.names[0]
    named = any(word.capitalized and same_name(word.plain, main) for word in sentence.words)
    if _opens_with_name(sentence.words) and not (sentence.speaker and same_name(sentence.speaker, main)):
        lead = sentence.words[0]
        if same_name(lead.plain, main):
            return "same"
        if any(same_name(lead.plain, name) for name in subject.names):
            return "unclear"
        if lead.key not in subject.known and not sentence.spoken:
            return "unclear" if named else "other"
    if not sentence.speaker:
        return "same"
    first, second = (not sentence.plain.isdisjoint(person) for person in (grammar.FIRST_PERSON, grammar.SECOND_PERSON))
    if same_name(sentence.speaker, main):
        return "unclear" if second and not first and len(subject.names) == 1 and not subject.quoted else "same"
    if _speaks_of(sentence, subject.names) and not subject.quoted:
        return "unclear" if first else "same"
    if subject.quoted and not named:
        return "other"
    if second or lexicon.key(sentence.speaker) in subject.known:
        return "unclear"
    if (named and not first) or (nearby[0] is not sentence and _opens_with(nearby, main)):
        return "same"
    about_self = first or any(not other.plain.isdisjoint(grammar.FIRST_PERSON) for other in nearby)
    return "other" if about_self else "unclear"
