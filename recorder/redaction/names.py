"""People's names, as Presidio finds them with a spaCy model that is already installed."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ...errors import InputError
from ...text import fold
from .found import Found, Text

MODELS = ("en_core_web_lg", "en_core_web_md", "en_core_web_sm")
"""The first that is installed is used."""
GET_PRESIDIO = 'Install it with `pip install ".[presidio]"` in memtap\'s source folder'

WORD = re.compile(r"(?<![^\W_])[^\W\d_]{2,}(?![^\W_])")
_SENTENCE = re.compile(r"(?:[^\n.!?]|[.!?](?!\s)){1,2000}[.!?]?")
_NO_NAMES = frozenset({"mr", "mrs", "ms", "dr", "prof", "user", "assistant", "system", "json"})
"""Titles, and words by which a prompt is recognised."""
_NAME_FIELD = re.compile(r"(?:first|last|full|given|family|middle|sur|patient|customer) ?name|speaker|patient")


def installed_model() -> str:
    """Presidio would download a missing one, so that is ruled out here."""
    if find_spec("presidio_analyzer") is None:
        raise InputError(f"Redacting names needs Presidio. {GET_PRESIDIO}.")
    if (model := next(filter(find_spec, MODELS), None)) is None:
        raise InputError(
            f"Redacting names needs one of spaCy's models {', '.join(MODELS)}, and memtap downloads nothing. "
            f"Install one with `python -m spacy download {MODELS[0]}`."
        )
    return model


@cache
def analyzer() -> Any:
    """With the one recogniser for people. Presidio's for e-mail would fetch a list of domains."""
    model = installed_model()
    logging.getLogger("presidio-analyzer").setLevel(logging.ERROR)
    presidio = import_module("presidio_analyzer")
    engine = import_module("presidio_analyzer.nlp_engine").SpacyNlpEngine([{"lang_code": "en", "model_name": model}])
    engine.nlp = {"en": import_module("spacy").load(model, exclude=["parser"])}
    people = import_module("presidio_analyzer.predefined_recognizers").SpacyRecognizer(supported_entities=["PERSON"])
    return presidio.AnalyzerEngine(presidio.RecognizerRegistry([people]), engine, supported_languages=["en"])


def names(text: Text) -> Iterator[Found]:
    """Word by word, so that "Priya" has the pseudonym that it has in "Priya Raman"."""
    if text.is_id:
        return
    if _NAME_FIELD.fullmatch(text.lead) and len(text.text) < 80:
        yield from (found._replace(cued=True) for found in spellings(text.text) if found.value not in _NO_NAMES)
        return
    for sentence in _SENTENCE.finditer(text.text):
        for start, end in _people_in(sentence[0]) if WORD.search(sentence[0]) else ():
            at = sentence.start()
            yield Found(at + start, at + end, "name", fold(sentence[0][start:end]), cued=True)


def spellings(text: str) -> Iterator[Found]:
    """Everything in a short text that could be a name."""
    return (Found(*word.span(), "name", fold(word[0])) for word in WORD.finditer(text))


@lru_cache(maxsize=32_768)
def _people_in(sentence: str) -> tuple[tuple[int, int], ...]:
    """Prompts repeat their instructions and their history, and the model is slow."""
    sentence = sentence.encode(errors="replace").decode()
    engine = analyzer()
    read = engine.nlp_engine.process_text(sentence, "en")
    people = engine.analyze(sentence, "en", entities=["PERSON"], nlp_artifacts=read)
    return tuple(
        word.span()
        for person in people
        for word in WORD.finditer(sentence, person.start, person.end)
        if word[0].lower() not in _NO_NAMES and _is_proper(read.tokens.char_span(*word.span(), alignment_mode="expand"))
    )


def _is_proper(tokens: Any) -> bool:
    """The model often takes the words beside a name along with it."""
    return any(token.pos_ == "PROPN" for token in tokens or ())
