"""Phone, card, bank and national id numbers.

One is known by its shape and its check digits, or else by a cue before it, as in "my account number is". After a cue
no check digit is asked for: a mistyped number is as personal as the right one.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from importlib import import_module

import phonenumbers
from stdnum import iban, luhn, numdb

from ..scrubbing import Span
from .found import CLAIMED, LETTERS, Found, Text, compact, in_ascii, in_words

KINDS = ("phone", "card", "bank", "id")

_NEXT = r"(?=(?:\W+(?:numbers?|no|num|nr|with|is|was|now|es|est))*\W*$)"
"""After a word that has other meanings, and so is a cue only for what comes straight after it."""
_CUES = {
    "phone": r"(?:tele|cell ?|smart)?phones?|mobile|tel|fax|whatsapp|msisdn|landline|telefon\w*|t[eé]l[eé]\w+no"
    r"|téléphone|(?:call|text|reach|ring|dial) (?:\w+ )?(?:at|on)|(?:my|his|her|your|new|old|contact|cell) number"
    rf"|телефон\w*|cell{_NEXT}",
    "card": r"(?:credit|debit|bank|payment) ?card|card ?(?:numbers?|no|num)|mastercard|amex|cc ?(?:number|num)"
    rf"|(?:card|visa){_NEXT}",
    "bank": r"(?:account|acct|a/c|routing|transit) ?(?:numbers?|no|num|nr)|(?:bank|checking|savings) account|acct"
    rf"|(?:account|cuenta|compte|conta|сч[её]та?){_NEXT}|routing|aba|sort ?code|iban|bsb|clabe|konto(?:nummer)?",
    "id": r"ssn|social security|social insurance|national (?:insurance|id\w*)|nino|ni number|nhs|passport|itin"
    r"|(?:driver'?s?|driving) licen[cs]e|tax (?:id\w*|number|file)|taxpayer|id (?:card|number)|identity (?:card|number)"
    r"|medicare|medicaid|medical record|mrn|aadhaa?r|bsn|pesel|personnummer|cpf|dni|curp|tfn|nric|steuer-?id\w*"
    rf"|(?-i:[TS]IN|NIE)|(?:tin|nie|ss|social){_NEXT}",
}
_UNSPACED_CUES = {
    "phone": "电话|電話|手机|手機|携帯|전화",
    "card": "卡号|カード番号|카드 ?번호",
    "bank": "[账帐]号|帳號|口座|계좌",
    "id": "身份[证證]|护照|護照|マイナンバー|여권",
}
_CUE = re.compile(
    "|".join(rf"(?P<{kind}>\b(?:{cue})\b|{_UNSPACED_CUES[kind]})" for kind, cue in _CUES.items()), re.IGNORECASE
)
_CUE_AFTER = re.compile(rf"{CLAIMED}(?:{_CUE.pattern})", re.IGNORECASE)
_HAS_WORDS = re.compile(r"[^\W\d]").search
_CUE_REACH = 60
_SENTENCE_END = re.compile(r"(?<!\bno)(?<!\bnr)(?<!\btel)(?<!\bacct)[.!] ", re.IGNORECASE)
_FEWEST_DIGITS = {"phone": 7, "card": 12, "bank": 6, "id": 6}
_MOST_DIGITS = 20
_LONGEST_CODE = 34

_DASH = r"(?:\\?-|[\u2014\u2015])"
"""Markdown may escape it."""
_RUN = re.compile(
    rf"(?<![{LETTERS}])(?:\+ ?)?\(?\+?\d++(?:(?:\)? ?(?:{_DASH}|/) ?|\.|\)?[ \t]{{1,2}}\(?|[()])\d++)*"
    rf"(?:(?![{LETTERS}])|(?=x\d|ext))"
)
_PART = re.compile(r"(?:\+ ?)?[^ \t/]+")
_MOST_PARTS = 8
_TABLE_CHARS = 1000
_STANDS_OUT = re.compile(r"[+(]|\d{4}(?:[ \t]\d{4}){3}\Z")
"""In a table any few cells would pass for somebody's number, so only those that are written so are read as one."""
_SIX_DIGITS = re.compile(r"\d(?:[^\w\n]{0,3}\d){5}")
_DATE = r"(?:19|20)\d\d[-./][01]?\d[-./][0-3]?\d|[0-3]?\d[-./][0-3]?\d[-./](?:19|20)\d\d|(?:19|20)\d\d-(?:19|20)\d\d"
_NO_IDENTIFIER = re.compile(
    rf"(?:{_DATE})(?:\s.*)?|\d\d?/(?:\d\d?/|19|20)\d\d|\d\d?\.\d\d ?- ?\d\d?\.\d\d"
    rf"|\d+\.\d+|\d{{1,3}}(?:\.\d{{1,3}}){{3}}"
)
"""A date, a span of hours, a decimal or an IP address."""
_AMOUNT_BEFORE = re.compile(r"(?:[$€£¥₹] ?|\d[.,:])$")
_AMOUNT_AFTER = re.compile(
    r"[,:]\d{1,3}(?![\d -]{5})| ?(?:[%€$£]|(?:dollars|euros|pounds|usd|eur|gbp)\b)", re.IGNORECASE
)

_CARD = re.compile(
    r"4\d{12}(?:\d{3}){0,2}|(?:5[0-8]|2[2-7]|6\d|35|8[12])\d{14}|(?:62|35|67)\d{15,17}|3[47]\d{13}|3[0689]\d{12}"
)
"""Unix times begin with 1, which no issuer here does."""
_NORTH_AMERICAN = re.compile(r"(?:1[-. ]?)?(?:\([2-9]\d\d\)[- ]?|[2-9]\d\d[-. ])\d{3}[-. ]\d{4}")
_REGIONS = ("GB", "DE", "FR", "IT", "NL", "CH", "SE", "IN", "CN", "JP", "KR", "AU", "ZA")
"""Whose numbers are known by a leading zero, with no country code."""
_GROUPINGS: dict[tuple[int, ...], tuple[str, ...]] = {
    (3, 3, 3): ("ES", "PL"),
    (3, 2, 2, 2): ("ES",),
    (2, 3, 2, 2): ("PL",),
    (3, 3, 4): ("IT", "MX"),
    (3, 7): ("US",),
    (2, 4, 4): ("MX", "BR"),
    (2, 5, 4): ("BR",),
    (5, 5): ("IN",),
    (3, 4, 4): ("CN",),
    (1, 3, 3, 2, 2): ("RU",),
}
"""Whose are known without even that, by the lengths of their groups of digits."""
_BARE_MOBILE = re.compile(r"[6-9]\d{9}|1[3-9]\d{9}")
"""Of India and China, where they are written in one piece."""
_MOBILE = (phonenumbers.PhoneNumberType.MOBILE, phonenumbers.PhoneNumberType.FIXED_LINE_OR_MOBILE)

_NATIONAL_IDS = {
    "us.ssn": r"\d{3}[- ]\d\d[- ]\d{4}",
    "us.itin": r"9\d\d-\d\d-\d{4}",
    "ca.sin": r"\d{3}-\d{3}-\d{3}",
    "gb.nhs": r"\d{3} \d{3} \d{4}",
    "br.cpf": r"\d{3}\.\d{3}\.\d{3}-\d\d",
    "cl.rut": r"\d\d?\.\d{3}\.\d{3}-[\dK]",
    "es.dni": r"\d{8}-?[A-Z]",
    "es.nie": r"[XYZ]-?\d{7}-?[A-Z]",
    "fr.nir": r"[12] ?\d\d ?\d\d ?\d[\dAB] ?\d{3} ?\d{3} ?\d\d",
    "it.codicefiscale": r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]",
    "de.idnr": r"\d\d \d{3} \d{3} \d{3}",
    "be.nn": r"\d\d\.\d\d\.\d\d-\d{3}\.\d\d",
    "ch.ssn": r"756\.?\d{4}\.?\d{4}\.?\d\d",
    "se.personnummer": r"(?:\d\d)?\d{6}[-+]\d{4}",
    "dk.cpr": r"\d{6}-\d{4}",
    "fi.hetu": r"\d{6}[-+A]\d{3}[\dA-Y]",
    "ie.pps": r"\d{7}[A-W][ABHW]?",
    "in_.aadhaar": r"\d{4}[- ]\d{4}[- ]\d{4}",
    "in_.pan": r"[A-Z]{5}\d{4}[A-Z]",
    "cn.ric": r"\d{6}(?:19|20)\d{9}[\dX]",
    "kr.rrn": r"\d{6}-\d{7}",
    "mx.curp": r"[A-Z]{4}\d{6}[HM][A-Z]{5}[\dA-Z]\d",
    "za.idnr": r"\d{6} \d{4} \d{3}",
}
"""By python-stdnum's module, the shapes that are taken with no cue. Plain digits would pass a check too often."""
_ID_SHAPES = {module: re.compile(shape, re.IGNORECASE) for module, shape in _NATIONAL_IDS.items()}
_ANY_ID_SHAPE = re.compile("|".join(_NATIONAL_IDS.values()), re.IGNORECASE)
_NINO = r"[A-CEGHJ-PR-TW-Z][A-CEGHJ-NPR-TW-Z] ?\d\d ?\d\d ?\d\d ?[A-D]"
"""The UK's National Insurance number has no check digit."""
_LETTERED = re.compile(
    rf"(?<![{LETTERS}])(?:(?P<nino>{_NINO})|(?:[A-Z]{{2}} \d\d \d\d \d\d [A-Z])|{_NATIONAL_IDS['cl.rut']}"
    rf"|{_NATIONAL_IDS['fi.hetu']}|(?=[A-Z-]{{0,8}}\d)(?=[\d-]{{0,18}}[A-Z])[A-Z\d]++(?:-[A-Z\d]++){{0,3}})(?![{LETTERS}])",
    re.IGNORECASE | re.ASCII,
)
_IBAN = re.compile(r"(?<![0-9A-Za-z])[A-Za-z]{2} ?\d\d(?:(?: {1,2}|-)?[0-9A-Za-z]){11,30}")
_IBAN_COUNTRIES = frozenset(row[1] for row in numdb.get("iban").prefixes)
_DIGIT = re.compile(r"\d")
_NEAR_DIGITS = re.compile(r"\d(?:[^\d\n]{0,6}+\d)++")
_YEAR_OR_DAY = re.compile(r"(?:\d\d?[ ,]+[A-Za-z, ]*)?(?:19|20)\d\d(?:-\d\d-\d\d)?")
_MARGIN = 40
"""The longest value, so that none reaches out of the stretch around its digits."""


class Numbers:
    def __init__(self, kinds: Collection[str]) -> None:
        self._kinds = kinds

    def __call__(self, text: Text) -> Iterator[Found]:
        text = text.in_ascii()
        for start, end in _stretches(text.text):
            if "bank" in self._kinds:
                yield from _ibans(text.text, start, end)
            for match in _LETTERED.finditer(text.text, start, end):
                yield from self._lettered(text, match)
            for run in _RUN.finditer(text.text, start, end):
                yield from self._in_run(text, run, end - start)

    def named(self, number: Text) -> Iterator[Found]:
        """Only what the lead calls a number of some kind."""
        for digits in re.finditer(r"\d{6,}", number.text):
            if found := self._by_cue(Text(digits[0], number.lead), 0, len(digits[0])):
                yield found._replace(start=digits.start(), end=digits.end())

    def _lettered(self, text: Text, match: re.Match[str]) -> Iterator[Found]:
        if "id" in self._kinds and (match["nino"] or _is_national_id(match[0])):
            yield Found(*match.span(), "id", compact(match[0]))
        elif _may_be_a_code(match[0]) and (kind := self._cue(text, *match.span())) in ("bank", "id"):
            yield Found(*match.span(), kind, compact(match[0]), cued=True)

    def _in_run(self, text: Text, run: re.Match[str], stretch: int) -> Iterator[Found]:
        """Digits that belong to something else may stand beside a number, so each stretch of its parts is tried."""
        parts = _parts(text.text, run)
        first = 0
        while first < len(parts):
            spans = _spans(text.text, parts, first, stretch)
            found = next(filter(None, (self._by_shape(text, *span) for span in spans)), None)
            if found := found or (self._by_cue(text, *spans[0]) if spans else None):
                yield found
            first += 1
            while found and first < len(parts) and parts[first][0] < found.end:
                first += 1

    def _by_shape(self, text: Text, start: int, end: int) -> Found | None:
        written = text.text[start:end]
        if text.is_id and written.isdecimal() and not _mobile_without_plus(written):
            return None
        kinds = [kind for kind in _shapes(written) if kind in self._kinds]
        if not kinds:
            return None
        # 943 476 5919 may be a phone or an NHS number.
        cued = len(kinds) > 1 and self._cue(text, start, end) == "id"
        kind = "id" if cued else kinds[0]
        return Found(
            start, end, kind, national(written) if kind == "phone" else compact(written), cued or kind != "card"
        )

    def _by_cue(self, text: Text, start: int, end: int) -> Found | None:
        written, kind = text.text[start:end], self._cue(text, start, end)
        if kind is None or len(digits := compact(written)) < _FEWEST_DIGITS[kind]:
            return None
        return Found(start, end, kind, national(written) if kind == "phone" else digits, cued=True)

    def _cue(self, text: Text, start: int, end: int) -> str | None:
        before = text.before(start, _CUE_REACH)
        cue = None if text.is_id else _CUE_AFTER.match(text.text, end)
        kind = cue.lastgroup if cue else _HAS_WORDS(before) and cue_in(before)
        return kind if kind in self._kinds else None


def cue_in(words: str) -> str | None:
    """The kind of number that their last sentence speaks of."""
    kinds = [cue.lastgroup for cue in _CUE.finditer(in_words(_SENTENCE_END.split(words)[-1]))]
    return kinds[-1] if kinds else None


def spellings(text: str) -> Iterator[Found]:
    """Everything in a text that could be a number of some kind, given the right cue."""
    text = in_ascii(text)
    for stretch in _stretches(text):
        for match in _LETTERED.finditer(text, *stretch):
            if _may_be_a_code(match[0]):
                yield from (Found(*match.span(), kind, compact(match[0])) for kind in ("bank", "id"))
        for run in _RUN.finditer(text, *stretch):
            parts, length = _parts(text, run), stretch[1] - stretch[0]
            for start, end in (span for first in range(len(parts)) for span in _spans(text, parts, first, length)):
                yield Found(start, end, "phone", national(text[start:end]))
                digits = compact(text[start:end])
                yield from (Found(start, end, kind, digits) for kind in KINDS[1:])


def _may_be_a_code(written: str) -> bool:
    return 6 <= len(written) <= _LONGEST_CODE and len(_DIGIT.findall(written)) >= 4


def _parts(text: str, run: re.Match[str]) -> list[Span]:
    return [part.span() for part in _PART.finditer(text, *run.span())] if _SIX_DIGITS.search(run[0]) else []


def _spans(text: str, parts: list[Span], first: int, stretch: int) -> list[Span]:
    """Those that begin with this part, longest first. `stretch` is the length of all the digits around."""
    start, ends = parts[first][0], [end for _, end in parts[first : first + _MOST_PARTS]]
    if stretch > _TABLE_CHARS and (len(parts) > _MOST_PARTS or _is_a_line(text, parts[0][0], parts[-1][1])):
        whole = parts[-1][1] if first == 0 else None
        ends[1:] = [end for end in ends[1:] if end == whole or _STANDS_OUT.match(text, start, end)]
    spans = (_trimmed(text, start, end) for end in reversed(ends) if end - start >= 6)
    return [span for span in spans if _may_identify(text, *span)]


def _is_a_line(text: str, start: int, end: int) -> bool:
    return text[start - 1 : start] == "\n" and text[end : end + 1] in ("\r", "\n")


def national(written: str) -> str:
    """A phone number without the prefixes for its country and for long distance, which come and go."""
    digits = compact(written)
    if (number := _international(written)) is not None:
        return str(number.national_number)
    is_long_distance = len(digits) == 11 and _NORTH_AMERICAN.fullmatch(written)
    is_long_distance = is_long_distance or (len(written) == 11 and written[0] == "1" and _is_valid(digits, "US"))
    return digits[1:] if is_long_distance else digits.lstrip("0")


def _stretches(text: str) -> list[Span]:
    """Most of a prompt has no digits, and the patterns are slow."""
    found: list[Span] = []
    for digits in _NEAR_DIGITS.finditer(text):
        if len(digits[0]) >= 4 and not _YEAR_OR_DAY.fullmatch(digits[0]):
            start, end = max(0, digits.start() - _MARGIN), digits.end() + _MARGIN
            if found and start <= found[-1][1]:
                start = found.pop()[0]
            found.append((start, end))
    return found


def _trimmed(text: str, start: int, end: int) -> Span:
    while end > start and not text[end - 1].isdecimal():
        end -= 1
    return start + (text[start] in "-(" and ")" not in text[start:end]), end


def _may_identify(text: str, start: int, end: int) -> bool:
    written = text[start:end]
    return (
        6 <= len(_DIGIT.findall(written)) <= _MOST_DIGITS
        and not _NO_IDENTIFIER.fullmatch(written)
        and not (written.isdecimal() and len(written) < 10 and _is_amount(text, start, end))
        and not (start > 1 and text[start - 1] == "." and text[start - 2].isdecimal())
    )


def _is_amount(text: str, start: int, end: int) -> bool:
    return bool(_AMOUNT_BEFORE.search(text, max(0, start - 2), start) or _AMOUNT_AFTER.match(text, end))


@lru_cache(maxsize=4096)
def _shapes(written: str) -> tuple[str, ...]:
    digits = compact(written)
    is_card = written[0] != "+" and _CARD.fullmatch(digits) and luhn.is_valid(digits)
    fits = {"card": is_card, "phone": _is_phone(written, digits), "id": _is_national_id(written)}
    order = ("phone", "id") if _NORTH_AMERICAN.fullmatch(written) else ("card", "id", "phone")
    return tuple(kind for kind in order if fits[kind])


def _is_phone(written: str, digits: str) -> bool:
    if _international(written) is not None or _NORTH_AMERICAN.fullmatch(re.sub(_DASH, "-", written)):
        return True
    if not 9 <= len(digits) <= 12:
        return False
    groups = tuple(map(len, re.findall(r"\d+", written)))
    if digits[0] == "0":
        regions = _REGIONS if len(digits) > 9 and min(groups) > 1 else ()
    elif len(groups) == 1:
        regions = ("US", "IN", "CN") if _BARE_MOBILE.fullmatch(digits) else ("US",)
    else:
        regions = _GROUPINGS.get(groups, ())
    return any(_is_valid(digits, region) for region in regions)


@lru_cache(maxsize=4096)
def _international(written: str) -> phonenumbers.PhoneNumber | None:
    plus = "+" in written[:2]
    if not (plus or written.startswith("00")):
        return _mobile_without_plus(written)
    digits = compact(written.replace("(0)", ""))
    number = _parsed(f"+{digits if plus else digits[2:]}", None)
    if number is None:
        return None
    whole = phonenumbers.is_possible_number_with_reason(number) == phonenumbers.ValidationResult.IS_POSSIBLE
    return number if (whole and plus and len(digits) > 8) or phonenumbers.is_valid_number(number) else None


def _mobile_without_plus(written: str) -> phonenumbers.PhoneNumber | None:
    """As WhatsApp and SMS gateways name a user."""
    number = _parsed(f"+{written}", None) if written.isdecimal() and 11 <= len(written) <= 13 else None
    return number if number is not None and phonenumbers.number_type(number) in _MOBILE else None


def _parsed(digits: str, region: str | None) -> phonenumbers.PhoneNumber | None:
    try:
        return phonenumbers.parse(digits, region)
    except phonenumbers.NumberParseException:
        return None


def _is_valid(digits: str, region: str) -> bool:
    return (number := _parsed(digits, region)) is not None and phonenumbers.is_valid_number(number)


def _is_national_id(written: str) -> bool:
    if not _ANY_ID_SHAPE.fullmatch(written):
        return False
    modules = (module for module, shape in _ID_SHAPES.items() if shape.fullmatch(written))
    forms = (written.upper(), compact(written).upper())
    return any(import_module(f"stdnum.{module}").is_valid(form) for module in modules for form in forms)


def _ibans(text: str, start: int, end: int) -> Iterator[Found]:
    """The pattern cannot tell where one ends and the next word begins, but the check digits can."""
    while match := _IBAN.search(text, start, end):
        start = match.start() + 4
        if match[0][:2].upper() not in _IBAN_COUNTRIES:
            continue
        for stop in range(match.end(), match.start() + 14, -1):
            at_an_end = text[stop - 1].isalnum() and not (text[stop : stop + 1].isalnum() and text[stop].isascii())
            if at_an_end and iban.is_valid(value := compact(text[match.start() : stop]), check_country=False):
                yield Found(match.start(), stop, "bank", value)
                start = stop
                break
