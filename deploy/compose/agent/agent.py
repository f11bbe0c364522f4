"""An assistant with long-term memory, on Mem0 and Chroma. POST /chat takes {"user", "message"} and gives {"reply"}.

It knows its backends only by OPENAI_BASE_URL and CHROMA_URL, and reads its key from OPENAI_API_KEY_FILE.
"""

import json
import os
import signal
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from mem0 import Memory
from openai import OpenAI

KEY = Path(os.environ["OPENAI_API_KEY_FILE"]).read_text().strip()
CHAT_MODEL = os.environ.get("CHAT_MODEL", "gpt-4.1-mini")
EMBEDDING_MODEL = os.environ.get("EMBEDDING_MODEL", "text-embedding-3-small")
CHROMA_URL = os.environ["CHROMA_URL"]
INSTRUCTIONS = "You are a helpful assistant. Answer briefly.\n\nWhat you know about the user:\n"

llm = OpenAI(api_key=KEY)
memory = Memory.from_config(
    {
        "llm": {"provider": "openai", "config": {"model": CHAT_MODEL, "api_key": KEY}},
        "embedder": {"provider": "openai", "config": {"model": EMBEDDING_MODEL, "api_key": KEY}},
        "vector_store": {
            "provider": "chroma",
            "config": {"collection_name": "memories", "host": CHROMA_URL, "port": urlsplit(CHROMA_URL).port},
        },
    }
)


def chat(user: str, message: str) -> dict[str, str]:
    hits = memory.search(message, filters={"user_id": user}, top_k=5)["results"]
    system = INSTRUCTIONS + "\n".join(f"- {hit['memory']}" for hit in hits)
    asked = {"role": "user", "content": message}
    completion = llm.chat.completions.create(model=CHAT_MODEL, messages=[{"role": "system", "content": system}, asked])
    reply = completion.choices[0].message.content or ""
    memory.add([asked, {"role": "assistant", "content": reply}], user_id=user)
    return {"id": completion.id, "reply": reply}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        try:
            turn = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            user, message = turn["user"], turn["message"]
        except (ValueError, KeyError, TypeError):
            self.send_error(400, 'Send JSON with "user" and "message"')
            return
        body = json.dumps(chat(user, message)).encode() + b"\n"
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    server = HTTPServer((os.environ.get("LISTEN_HOST", "127.0.0.1"), int(os.environ.get("LISTEN_PORT", 8080))), Handler)
    print(f"Listening on port {server.server_port}", flush=True)
    server.serve_forever()
