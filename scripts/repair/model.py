"""A real text-to-text model, run by CTranslate2, and real embeddings, behind OpenAI's protocol."""

# ctranslate2 is not among the project's dependencies, and has no types.
# pyright: basic

from __future__ import annotations

import json
import sqlite3
import threading
import time
import uuid
from importlib import import_module
from pathlib import Path

import msgspec
from memtap.demo.loopback import Request, Response, json_response
from memtap.demo.openai_server import OpenAIServer, Prompt, Reply, error_response

from ..bench.embedders import MiniLM, plain_tokenizer

_LONGEST_PROMPT = 2048
_LONGEST_REPLY = 48


class _Chat(Prompt, frozen=True):
    max_tokens: int | None = None
    max_completion_tokens: int | None = None


class LocalModel:
    """The messages are joined by blank lines. Decoding is greedy, so a reply is computed once and then cached."""

    def __init__(self, folder: Path, cache: Path, workers: int) -> None:
        self._name = folder.name
        self._model = import_module("ctranslate2").Translator(str(folder), inter_threads=workers, intra_threads=1)
        self._tokenizer = plain_tokenizer(folder / "tokenizer.json")
        self._pieces: list[str] = json.loads((folder / "shared_vocabulary.json").read_bytes())
        self._embeddings = OpenAIServer(lambda _: Reply(), MiniLM(cache))
        self._lock = threading.Lock()
        self._cache = sqlite3.connect(cache, timeout=60, isolation_level=None, check_same_thread=False)
        self._cache.execute("CREATE TABLE IF NOT EXISTS replies (asked TEXT PRIMARY KEY, pieces TEXT)")

    def __call__(self, request: Request) -> Response:
        if request.path != "/v1/chat/completions":
            return self._embeddings(request)
        try:
            chat = msgspec.json.decode(request.body, type=_Chat)
        except msgspec.DecodeError as error:
            return error_response(400, str(error))
        read = list(self._tokenizer.encode("\n\n".join(turn.content or "" for turn in chat.messages)).ids)
        if chat.stream or len(read) > _LONGEST_PROMPT:
            return error_response(400, f"This model does not stream, and reads at most {_LONGEST_PROMPT} tokens.")
        cap = min(chat.max_completion_tokens or chat.max_tokens or _LONGEST_REPLY, _LONGEST_REPLY)
        written = self._generate(read, cap)
        text = "".join(written).replace("▁", " ").replace("<unk>", "").strip()
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": text},
            "finish_reason": "length" if len(written) == cap else "stop",
        }
        usage = {"prompt_tokens": len(read), "completion_tokens": len(written), "total_tokens": len(read + written)}
        head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "object": "chat.completion", "created": int(time.time())}
        return json_response({**head, "model": self._name, "choices": [choice], "usage": usage})

    def _generate(self, ids: list[int], cap: int) -> list[str]:
        asked = json.dumps([self._name, cap, ids])
        with self._lock:
            if row := self._cache.execute("SELECT pieces FROM replies WHERE asked = ?", [asked]).fetchone():
                return json.loads(row[0])
        source = [self._pieces[id] for id in ids]
        [result] = self._model.translate_batch([source], beam_size=1, max_input_length=0, max_decoding_length=cap)
        with self._lock:
            self._cache.execute(
                "INSERT OR IGNORE INTO replies VALUES (?, ?)", [asked, json.dumps(result.hypotheses[0])]
            )
        return result.hypotheses[0]
