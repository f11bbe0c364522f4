"""The app in an HTTP server."""

from __future__ import annotations

import ssl

import uvicorn

from .app import create_app
from .options import Options

_GRACE_SECONDS = 1


def server_for(options: Options, tls: ssl.SSLContext | None = None) -> uvicorn.Server:
    """Its `run` takes the sockets. In the main thread that ends on SIGINT or SIGTERM, and then raises it again."""
    config = uvicorn.Config(
        create_app(options),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    if tls:
        config.load()
        config.ssl = tls
    return uvicorn.Server(config)
