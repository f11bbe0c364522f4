"""The other proxies, each set up to do as little as it can."""

from __future__ import annotations

import json
import os
import shutil
import socket
import sys
from collections.abc import Generator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from . import processes
from .calls import CHAT_MODEL, EMBEDDING_MODEL, KEY
from .client import Target
from .wire import BenchError

_NGINX = """
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {{ worker_connections 1024; }}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    client_body_buffer_size 256k;
    keepalive_requests 1000000;
    upstream backend {{ server 127.0.0.1:{upstream}; keepalive 256; keepalive_requests 1000000; }}
    server {{
        listen 127.0.0.1:{port};
        proxy_http_version 1.1;
        proxy_set_header Connection "";
        proxy_buffering off;
        proxy_buffer_size 64k;
        proxy_buffers 4 64k;
        location /llm/ {{ proxy_pass http://backend/; }}
        location /store/ {{ proxy_pass http://backend/; }}
    }}
}}
"""
_LITELLM_OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_LOG": "ERROR",
    "HF_HUB_OFFLINE": "1",
}


class Rival(NamedTuple):
    target: Target
    pid: int | None = None


def find(program: str) -> str | None:
    """A path, or a name to look for beside this Python, on the PATH and where Debian puts nginx."""
    found = shutil.which(
        program, path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path(), "/usr/sbin"])
    )
    return found and os.path.abspath(found)


def nginx(program: str, folder: Path, upstream: int) -> AbstractContextManager[Rival]:
    port, config = _free_port(), folder / "nginx.conf"
    config.write_text(_NGINX.format(port=port, upstream=upstream))
    return _serving([program, "-p", folder, "-c", config, "-e", "stderr"], folder / "nginx.log", Target(port))


def mitmdump(program: str, folder: Path, upstream: int, streaming: bool) -> AbstractContextManager[Rival]:
    port = _free_port()
    command = [program, "--quiet", f"--mode=reverse:http://127.0.0.1:{upstream}@127.0.0.1:{port}"]
    command += [f"--set=confdir={folder}", *(["--set=stream_large_bodies=1"] if streaming else [])]
    return _serving(command, folder / "mitmdump.log", Target(port, prefixed=False))


def litellm(program: str, folder: Path, upstream: int) -> AbstractContextManager[Rival]:
    """Model calls go through its router, and a store's through pass-through routes. No database, no callbacks."""
    port, config, base = _free_port(), folder / "litellm.yaml", f"http://127.0.0.1:{upstream}"
    models = [
        {"model_name": model, "litellm_params": {"model": f"openai/{model}", "api_base": f"{base}/v1", "api_key": KEY}}
        for model in (CHAT_MODEL, EMBEDDING_MODEL)
    ]
    stores = [
        {"path": path, "target": base + path, "include_subpath": True, "forward_headers": True, "auth": False}
        for path in ("/collections", "/api/v2")
    ]
    general = {"forward_client_headers_to_llm_api": True, "pass_through_endpoints": stores, "master_key": KEY}
    settings = {"model_list": models, "general_settings": general, "litellm_settings": {"telemetry": False}}
    config.write_text(json.dumps(settings))
    command = [program, "--config", config, "--host", "127.0.0.1", "--port", port, "--telemetry=False"]
    # Without this header it would take Qdrant's key for one of its own.
    target = Target(port, prefixed=False, verbatim=False, headers=f"x-litellm-api-key: Bearer {KEY}\r\n")
    return _serving(command, folder / "litellm.log", target, _LITELLM_OFFLINE)


@contextmanager
def _serving(
    command: Sequence[object], log: Path, target: Target, variables: Mapping[str, str] | None = None
) -> Generator[Rival]:
    process = processes.start(command, log, variables)
    try:
        processes.wait_for(lambda: process.poll() is not None or _listens(target.port), f"{command[0]} to start", 300)
        if process.poll() is not None:
            raise BenchError(f"{command[0]} did not start:\n{log.read_text()[-3000:]}")
        yield Rival(target, process.pid)
    finally:
        processes.end(process)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return holder.getsockname()[1]


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
