"""The vectors that the stand-in server hands out."""

# onnxruntime and tokenizers ship no complete types.
# pyright: basic

from __future__ import annotations

import json
import sqlite3
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from memtap.demo import stand_in

Embedder = Callable[[str], Sequence[float]]

EMBEDDERS = ("minilm", "hashing")
_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_MOST_TOKENS = 256
"""As sentence-transformers runs this model."""


def make_embedder(name: str, cache: Path) -> Embedder:
    return MiniLM(cache) if name == "minilm" else stand_in.embed


def plain_tokenizer(path: Path) -> Any:
    """Padding and truncation are switched off in the file, as the calls for that changed in tokenizers 1.0."""
    from tokenizers import Tokenizer

    settings = json.loads(path.read_bytes()) | {"padding": None, "truncation": None}
    tokenizer: Any = Tokenizer.from_str(json.dumps(settings))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


class MiniLM:
    """Mean-pooled and of unit length. Several processes may share the cache."""

    def __init__(self, cache: Path) -> None:
        import onnxruntime
        from huggingface_hub import hf_hub_download

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(hf_hub_download(_REPOSITORY, "onnx/model.onnx"), options)
        self._tokenizer = plain_tokenizer(Path(hf_hub_download(_REPOSITORY, "tokenizer.json")))
        self._lock = threading.Lock()
        self._cache = sqlite3.connect(cache, timeout=60, isolation_level=None, check_same_thread=False)
        self._cache.execute("PRAGMA synchronous = OFF")
        self._cache.execute("CREATE TABLE IF NOT EXISTS vectors (text TEXT PRIMARY KEY, vector BLOB)")

    def __call__(self, text: str) -> Sequence[float]:
        import numpy

        with self._lock:
            if row := self._cache.execute("SELECT vector FROM vectors WHERE text = ?", (text,)).fetchone():
                return numpy.frombuffer(row[0], numpy.float32).tolist()
            ids = numpy.array([self._tokens(text)], numpy.int64)
            inputs = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
            mean = numpy.asarray(self._session.run(None, inputs)[0])[0].mean(axis=0)
            vector = (mean / numpy.linalg.norm(mean)).astype(numpy.float32)
            self._cache.execute("INSERT OR IGNORE INTO vectors VALUES (?, ?)", (text, vector.tobytes()))
            return vector.tolist()

    def _tokens(self, text: str) -> list[int]:
        *ids, end = self._tokenizer.encode(text).ids
        return [*ids[: _MOST_TOKENS - 1], end]
