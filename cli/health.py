"""`memtap health`: a container's health check, for an image that has no curl. It runs often, so it imports little."""

from __future__ import annotations

import click

from ..errors import InputError
from .output import json_option, print_json, printable
from .settings import Settings, with_settings

_PATIENCE_SECONDS = 3
_EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@click.command()
@click.option("--ui-port", metavar="N", help=f"The port that `serve` has for the UI.  [default: {Settings.ui_port}]")
@json_option
@with_settings
def health(settings: Settings, ui_port: str | None, as_json: bool) -> None:
    """Ask a running `serve` or `ui` whether it is up, and exit with 1 if not.

    It is looked for where the same variables and config file would have it listen.
    """
    settings = settings.override(ui_port=ui_port)
    if not settings.ui_port:
        raise InputError("The UI port is 0, so only `serve` knows which it took. Give that one with --ui-port.")
    host = (settings.ui_host or settings.host).strip("[]")
    host, tls = _EVERY_ADDRESS.get(host, host), settings.tls_cert is not None
    url = f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{settings.ui_port}/healthz"
    problem = _problem(host, settings.ui_port, tls)
    if as_json:
        print_json({"healthy": problem is None, "url": url, "problem": problem})
    else:
        click.echo(printable(f"Not healthy: {url} {problem}." if problem else f"Healthy: {url}"))
    if problem:
        raise click.exceptions.Exit(1)


def _problem(host: str, port: int, tls: bool) -> str | None:
    import http.client
    import ssl
    from contextlib import closing

    # The certificate names the service and not loopback. Nothing secret is sent, or taken on trust.
    unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
    try:
        with closing(
            http.client.HTTPSConnection(host, port, timeout=_PATIENCE_SECONDS, context=unchecked)
            if tls
            else http.client.HTTPConnection(host, port, timeout=_PATIENCE_SECONDS)
        ) as connection:
            connection.request("GET", "/healthz")
            status = connection.getresponse().status
    except TimeoutError:
        return f"did not answer within {_PATIENCE_SECONDS} seconds"
    except (ssl.SSLError, http.client.HTTPException, ConnectionResetError):
        return f"did not answer in {'HTTPS' if tls else 'HTTP'}. Give this command the TLS settings that `serve` has"
    except (OSError, UnicodeError) as error:
        return f"cannot be reached: {str(getattr(error, 'strerror', None) or error).lower()}"
    return None if status == 200 else f"answered with status {status}"
