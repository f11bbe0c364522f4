"""What can be told of an answer before its words are compared: that it refuses, or says yes or no."""

from __future__ import annotations

import re

from . import splitting
from .reading import Sentence, normalize, sentences_of

_REFUSAL = re.compile(
    r"(?i)\b(?:(?:do not|don't|doesn't|does not) (?:know|recall|remember|(?:have|see|contain) (?:\w+ ){0,3}"
    r"(?:information|info|record|records|details?|memory|memories|access|data|context))|not (?:sure|certain|aware)|"
    r"no (?:\w+ )?(?:information|record|idea|mention|memory|memories)|"
    r"(?:cannot|can't|unable to|couldn't|could not) (?:tell|say|find|determine|answer|recall|confirm)|"
    r"(?:haven't|have not|never|didn't|did not) (?:told|tell|mentioned|mention|shared|said)|"
    r"(?:not|n't) (?:mentioned|specified|stated|known)|^unknown\b|"
    r"weiß (?:ich |es )?nicht|ne sais pas|no (?:lo )?sé|não sei|non lo so|не знаю)|"
    r"不知道|わかりません|分かりません|모르"
)
_TURN = re.compile(r"(?i),? \b(?:but|however|though)\b,? |; ")


def refuses(text: str) -> bool:
    return _REFUSAL.search(normalize(text)) is not None


def asserted(text: str) -> str:
    """An answer without the clauses in which it pleads ignorance: "I don't know if you live in Berlin"."""
    if not refuses(text):
        return text
    return "\n".join(clause for clause in statements(text) if not _REFUSAL.search(clause))


def statements(text: str) -> list[str]:
    """Its clauses, less those that ask."""
    lines = normalize(text).splitlines()
    clauses = (clause for line in lines for sentence in sentences_of(line) for clause in _TURN.split(sentence))
    return [clause for clause in clauses if not clause.endswith("?")]


def verdict(text: str, question: str) -> bool | None:
    """The answer's yes or no, outright or by repeating the question as a statement."""
    text = normalize(text).strip()
    if (said := splitting.verdict_of(text)[0]) is not None:
        return said
    if re.match(r"(?i)\W*(?:probably|likely|definitely|absolutely|certainly) not\b|unlikely|i don't think so", text):
        return False
    last = sentences_of(" ".join(normalize(question).split()))[-1:]
    asked = {word.key for piece in last for word in Sentence(piece).content if not word.capitalized}
    first = [word for piece in sentences_of(" ".join(text.split()))[:1] for word in Sentence(piece).content]
    repeated = [word for word in first if word.key in asked]
    if not repeated or 2 * len(repeated) < len(asked) or any(word.conditional for word in first):
        return None
    return not any(word.negated for word in repeated)
