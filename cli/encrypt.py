"""`memtap encrypt`."""

from __future__ import annotations

import click

from ..address import Server
from ..errors import InputError
from ..store.cipher import Key
from ..store.conversion import convert
from .output import json_option, print_json
from .settings import Settings, with_settings


@click.command()
@click.option("--undo", is_flag=True, help="Decrypt the recording instead.")
@json_option
@with_settings
def encrypt(settings: Settings, undo: bool, as_json: bool) -> None:
    """Encrypt a recording, or change its key.

    The key is MEMTAP_ENCRYPTION_KEY, or the file that MEMTAP_ENCRYPTION_KEY_FILE names. To change it, give the
    present one as MEMTAP_OLD_ENCRYPTION_KEY. Stop the proxy first. If this is interrupted, run it again.
    """
    if isinstance(settings.db, Server):
        raise InputError("memtap encrypts only files. For PostgreSQL, encrypt the server's disks and its backups.")
    key = Key.named_by()
    if key is None:
        raise InputError(
            "No key is set. Set MEMTAP_ENCRYPTION_KEY or MEMTAP_ENCRYPTION_KEY_FILE"
            + (" to the recording's key." if undo else "; `openssl rand -hex 32` makes one.")
        )
    old, new = (key, None) if undo else (Key.named_by("MEMTAP_OLD_ENCRYPTION_KEY"), key)
    rewritten = convert(settings.db, old, new)
    if as_json:
        print_json({"db": str(settings.db), "encrypted": not undo, "rewritten": list(map(str, rewritten))})
        return
    for path in rewritten:
        click.echo(f"{'Decrypted' if undo else 'Encrypted'} {click.format_filename(path)}")
    if not rewritten:
        click.echo(f"Nothing to do: the recording is {'not encrypted' if undo else 'encrypted with this key'}.")
    elif undo:
        click.echo("Unset the key to use the recording.")
    else:
        click.echo("Keep the key safe: nothing opens the recording without it. Backups and exports are as they were.")
