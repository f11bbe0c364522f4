"""E-mail addresses, and the secrets that people type into a conversation."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator

from .found import CLAIMED, LETTERS, Found, Text, in_ascii

_LOCAL_PART = re.compile(rf"[{LETTERS}](?:[{LETTERS}_.%+'-]|\\_)*\Z")
_LONGEST_LOCAL_PART = 64
_DOMAIN = re.compile(
    rf"(?:@|&#0?64;)(?P<host>(?!\dx\.(?:png|jpe?g|webp))(?:[{LETTERS}-]{{1,63}}\.){{1,8}}(?!\d)(?:xn--)?[{LETTERS}]{{2,24}})"
)

_NAMES = (
    r"pass(?:word|code|phrase|wd|wort)|pwd?|mot de passe|contraseña|pin(?: code| number)?|cv[vc]2?|otp"
    r"|(?:security|verification|access|recovery|backup|door|2fa|one-time) code|security answer"
    r"|(?:api|secret|private|access|license|encryption)[ _-]?key|(?:api|auth|access|refresh|bearer|my)[ _-]?token"
    r"|secret|(?<=my )pass|(?<=[?&])token(?==)|authorization: basic"
    r"|пароль|senha|密码|密碼|パスワード|비밀번호"
)
_SIGNS = (
    *("pass", "pw", "contrase", "pin", "cvv", "cvc", "otp", "code", "security", "key", "token", "secret", "basic"),
    *("пароль", "senha", "密", "パスワード", "비밀번호"),
)
_NAME = re.compile(
    rf"(?:(?<![a-z])|(?-i:(?=[A-Z][a-z])))(?:{_NAMES})(?:(?![a-z])|(?<![a-z]))",
    re.IGNORECASE,
)
_CHARACTER = r"[^\s\"'`\u3000-\u9fff\uac00-\ud7af]"
_BARE = rf"(?:(?!</){_CHARACTER}|(?<=\w)'(?=\w\w)){{3,256}}"
_TOLD = re.compile(
    r"""(?P<link>["'*`]*+\s?[:=是为為は는]|'s(?= )|(?:\s(?:for|to|on|of|at|i)(?:\s[\w.'@-]++){1,4}?)?"""
    r"(?:\s(?:is|was|ist|est|es|é|to|as|will be|has been)\b"
    r"(?:\s(?:now|not|still|(?:(?:re)?set|changed|updated) to))?:?|:))?"
    # Markup, or the next turn of a transcript. A plain word after these may be anything.
    r"(?:\*\*(?=\s))?(?P<aside>>|\**+ [-|—](?= )| \(|\?\n(?:user|human):"
    r"|[ \t]*+\n(?:\n?```\w*+\n)?(?=\S++ *+(?:\n|\Z)))?"
    rf""",?[ \t]*+(?:\*\*)?(?:["'`“‘](?P<quoted>[^"'`”\n]{{3,128}})["'`”]|(?P<bare>{_BARE}))""",
    re.IGNORECASE,
)
_CLAIMED = re.compile(rf"(?<![^\s\"'`*(])(?P<value>(?!\*){_CHARACTER}{{3,128}}?){CLAIMED}\Z", re.IGNORECASE)
_CLAIM_REACH = 160
_LONGEST_WORD = 14
"""Longer ones are seldom part of a sentence."""
_TRAILING = ".,;:!?)]}*"
_ENDS_THE_CLAUSE = re.compile(r"[.,;!]|[ \t]*(?:\n|\Z)| and\b")
_IS_NO_SECRET = re.compile(
    r"(?i)\[redacted|<.*|\$?\{.*|\W+|null|none|true|false|str(?:ing)?|not|the|too|this|that|here|there|what|same|wrong"
    r"|(?:in)?(?:correct|valid|secure)|weak|strong|long|short|empty|blank|set|reset|safe|fine|good|bad|old|new|lost"
    r"|secret|private|optional|unknown|forgotten|hidden|\w{3,}(?:ed|ing)|\d{1,3}(?:st|nd|rd|th|-\w+)"
    r"|case-(?:in)?sensitive|e\.g|i\.e|2fa|(?:self|os|process|settings|config)\.[a-z_.\[(]+|[a-z_.]+\(|[a-z]+_(?:key|token)"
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
_SHORT_ANSWER = re.compile(
    r"(?i)\s*(?:input:\s)?(?:user: )?(?:(?:sure|ok|yes),? )?(?:it'?s |it is )?(\S{3,128}?)(?:,? thanks)?\.?\s*"
)
_VALUE = re.compile(rf"(?![*(\[]){_BARE}")


def emails(text: Text) -> Iterator[Found]:
    said = in_ascii(text.text)
    for domain in _DOMAIN.finditer(said) if "@" in said or "&#" in said else ():
        if local := _LOCAL_PART.search(said, max(0, domain.start() - _LONGEST_LOCAL_PART), domain.start()):
            address = unicodedata.normalize("NFKC", f"{local[0]}@{domain['host']}".replace("\\", "")).casefold()
            yield Found(local.start(), domain.end(), "email", address)


def secrets(text: Text) -> Iterator[Found]:
    """Beyond the keys that every recording loses."""
    said = in_ascii(text.text)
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
            if said[name.start() - 1 : name.start()] in ("?", "&"):
                value = value.partition("&")[0]
            start = told.start("quoted" if told["quoted"] else "bare")
            alone = told["quoted"] or len(value) > _LONGEST_WORD or _ENDS_THE_CLAUSE.match(said, start + len(value))
            stated = bool(told["link"] and alone and not told["aside"])
            if start > name.end() and _is_secret(value, name[0], stated=stated):
                yield Found(start, start + len(value), "secret", value, cued=True)
        claimed = _CLAIMED.search(said, max(0, name.start() - _CLAIM_REACH), name.start())
        if claimed and _ENDS_THE_CLAUSE.match(said, name.end()) and _is_secret(claimed[1], name[0], stated=False):
            yield Found(*claimed.span(1), "secret", claimed[1], cued=True)


def is_asked_for(question: str) -> bool:
    return bool(_NAME.search(question))


def spellings(text: str) -> Iterator[Found]:
    """Everything in a short text that could be a secret, given the right cue."""
    text = in_ascii(text)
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
                name for name in _NAME.finditer(said, max(0, at - 18), at + 24) if name.start() <= at < name.end()
            )


def _is_secret(value: str, name: str, *, stated: bool) -> bool:
    """A plain word counts only as a password, and only where it is all that is stated."""
    if len(value) < 3:
        return False
    if all(map(_PLAIN_WORD.fullmatch, value.split())):
        return stated and bool(_TAKES_A_WORD.match(name)) and not _IS_NO_SECRET.fullmatch(value)
    return not _IS_NO_SECRET.fullmatch(value) or (value[-1].isalpha() and any(map(str.isdigit, value[1:])) and stated)
