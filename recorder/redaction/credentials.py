"""E-mail addresses, and the secrets that people type into a conversation."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator

from .found import LETTERS, Found, Text

_LOCAL_PART = re.compile(rf"[{LETTERS}_][{LETTERS}_.%+'-]*\Z")
_LONGEST_LOCAL_PART = 64
_DOMAIN = re.compile(rf"@(?:[{LETTERS}-]{{1,63}}\.){{1,8}}(?!\d)[{LETTERS}]{{2,24}}")

_NAMES = (
    r"pass(?:word|code|phrase|wd|wort)|pwd?|mot de passe|contraseña|pin(?: code| number)?|cv[vc]2?|otp"
    r"|(?:security|verification|access|recovery|backup|door|2fa|one-time) code|security answer"
    r"|(?:api|secret|private|access|license|encryption)[ _-]?key|(?:api|auth|access|refresh|bearer)[ _-]?token|secret"
)
_SIGNS = ("pass", "pw", "contrase", "pin", "cvv", "cvc", "otp", "code", "security", "key", "token", "secret")
_NAME = re.compile(rf"(?<![a-z])(?:{_NAMES})(?![a-z])", re.IGNORECASE)
_TOLD = re.compile(
    r"""(?P<link>["'*]*+\s?[:=]|(?:\s(?:for|to|on|of|at)(?:\s[\w.'@-]++){1,4}?)?"""
    r"(?:\s(?:is|was|ist|est|es|to|as|will be)\b(?:\s(?:now|not|still|set to|changed to))?:?|:))?"
    r""",?[ \t]*+(?:\*\*)?(?:["'`“‘](?P<quoted>[^"'`”’\n]{3,128})["'`”’]|(?P<bare>[^\s"'`]{3,256}))""",
    re.IGNORECASE,
)
_LONGEST_WORD = 14
"""Longer ones are seldom part of a sentence."""
_TRAILING = ".,;:!?)]}*"
_ENDS_THE_CLAUSE = re.compile(r"[.,;!]|[ \t]*(?:\n|\Z)| and\b")
_IS_NO_SECRET = re.compile(
    r"(?i)\[redacted|<.*|\$?\{.*|\W+|null|none|true|false|str(?:ing)?|not|the|too|this|that|here|there|what|same|wrong"
    r"|(?:in)?(?:correct|valid|secure)|weak|strong|long|short|empty|blank|set|reset|safe|fine|good|bad|old|new|lost"
    r"|secret|private|optional|unknown|forgotten|hidden|\w{3,}(?:ed|ing)|\d{1,3}(?:st|nd|rd|th|-\w+)"
)
"""What follows "the password is" in a sentence about it."""
_PLAIN_WORD = re.compile(r"[^\W\d_][a-z\u00df-\u052f]*(?:[-'’/][A-Za-z]+)*")
_TAKES_A_WORD = re.compile(r"(?i)pass|pw|mot de|contra|security answer")
_PHRASE = re.compile(
    r"(?i)\b(?:pass ?|seed |recovery |mnemonic )phrase(?: is:?|:)\s+((?:[a-z]{2,12} ){2,23}[a-z]{2,12})\b"
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,24}PRIVATE KEY(?: BLOCK)?-----(?:[^-]|-(?!----))*+(?:-----END [A-Z ]{0,48}-----)?"
)
_SHORT_ANSWER = re.compile(r"(?i)\s*(?:(?:sure|ok|yes),? )?(?:it'?s |it is )?(\S{3,128}?)\.?\s*")
_VALUE = re.compile(r"[^\s\"'`]{3,256}")


def emails(text: Text) -> Iterator[Found]:
    for domain in _DOMAIN.finditer(text.text) if "@" in text.text else ():
        if local := _LOCAL_PART.search(text.text, max(0, domain.start() - _LONGEST_LOCAL_PART), domain.start()):
            address = unicodedata.normalize("NFKC", local[0] + domain[0]).casefold()
            yield Found(local.start(), domain.end(), "email", address)


def secrets(text: Text) -> Iterator[Found]:
    """Beyond the keys that every recording loses."""
    said = text.text
    if "PRIVATE KEY" in said:
        yield from (Found(*block.span(), "secret", "".join(block[0].split())) for block in _PRIVATE_KEY.finditer(said))
    if text.is_id:
        return
    answer = (name := _NAME.search(text.lead)) and _SHORT_ANSWER.fullmatch(said)
    if name and answer and _is_secret(answer[1], name[0], stated=name.end() == len(text.lead.rstrip("?: "))):
        yield Found(*answer.span(1), "secret", answer[1], cued=True)
    lowered = said.lower()
    if "phrase" in lowered:
        yield from (Found(*phrase.span(1), "secret", phrase[1], cued=True) for phrase in _PHRASE.finditer(said))
    for name in _names_in(said, lowered):
        if told := _TOLD.match(said, name.end()):
            value = told["quoted"] or told["bare"].rstrip(_TRAILING)
            start = told.start("quoted" if told["quoted"] else "bare")
            alone = told["quoted"] or len(value) > _LONGEST_WORD or _ENDS_THE_CLAUSE.match(said, start + len(value))
            if start > name.end() and _is_secret(value, name[0], stated=bool(told["link"] and alone)):
                yield Found(start, start + len(value), "secret", value, cued=True)


def spellings(text: str) -> Iterator[Found]:
    """Everything in a short text that could be a secret, given the right cue."""
    yield Found(0, len(text), "secret", text)
    for word in _VALUE.finditer(text):
        value = word[0].rstrip(_TRAILING)
        yield Found(word.start(), word.start() + len(value), "secret", value)


def is_distinctive(secret: str) -> bool:
    """It will not turn up by chance in what others say."""
    return len(secret) >= 6 and not _PLAIN_WORD.fullmatch(secret)


def _names_in(said: str, lowered: str) -> Iterator[re.Match[str]]:
    """Looking for a few short strings first is twenty times as fast as the pattern."""
    if len(lowered) != len(said):
        yield from _NAME.finditer(said)
        return
    for sign in _SIGNS:
        at = -1
        while (at := lowered.find(sign, at + 1)) >= 0:
            yield from (
                name for name in _NAME.finditer(said, max(0, at - 16), at + 24) if name.start() <= at < name.end()
            )


def _is_secret(value: str, name: str, *, stated: bool) -> bool:
    """A plain word counts only as a password, and only where it is all that is stated."""
    if len(value) < 3:
        return False
    if all(map(_PLAIN_WORD.fullmatch, value.split())):
        return stated and bool(_TAKES_A_WORD.match(name)) and not _IS_NO_SECRET.fullmatch(value)
    return not _IS_NO_SECRET.fullmatch(value) or (value[-1].isalpha() and any(map(str.isdigit, value[1:])) and stated)
