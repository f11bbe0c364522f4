"""The certificate that memtap's listeners show."""

from __future__ import annotations

import ssl
from pathlib import Path
from typing import NoReturn

from ..errors import InputError


def server_context(cert: Path | None, key: Path | None) -> ssl.SSLContext | None:
    """None if TLS is off. Without `key`, the certificate's file must hold the key too."""
    if cert is None:
        if key:
            raise InputError("--tls-key is given without --tls-cert. Give both, or neither.")
        return None
    _check_certificate(cert)
    if b"PRIVATE KEY-----" not in _read(key or cert, "--tls-key"):
        raise InputError(f"{key or cert} holds no private key in PEM form. Name the key's file with --tls-key.")

    def refuse_passphrase() -> NoReturn:
        """OpenSSL would ask for it on the terminal."""
        raise InputError(
            f"The TLS key in {key or cert} is protected by a passphrase. "
            "Write a copy without one, with `openssl pkey -in KEY -out COPY`, and give that to --tls-key."
        )

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.set_alpn_protocols(["http/1.1"])
    try:
        context.load_cert_chain(cert, key, refuse_passphrase)
    except ssl.SSLError as error:
        raise InputError(_explained(error, cert, key or cert)) from None
    return context


def _check_certificate(cert: Path) -> None:
    if b"CERTIFICATE-----" not in _read(cert, "--tls-cert"):
        raise InputError(
            f"--tls-cert: {cert} holds no certificate in PEM form. Check that it is not the key's file; "
            "`openssl x509 -inform der` converts a binary one."
        )
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cert)
    except ssl.SSLError:
        raise InputError(f"--tls-cert: the certificate in {cert} is damaged. Copy it again.") from None


def _read(path: Path, flag: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{flag}: cannot read {path}: {error.strerror}.") from None


def _explained(error: ssl.SSLError, cert: Path, key: Path) -> str:
    match error.reason:
        case "KEY_VALUES_MISMATCH" | "KEY_TYPE_MISMATCH" | "NO_CERTIFICATE_ASSIGNED":
            return (
                f"The TLS key in {key} does not belong to the first certificate in {cert}. "
                "Give a matching pair, with the server's certificate before its authorities'."
            )
        case "EE_KEY_TOO_SMALL" | "CA_KEY_TOO_SMALL" | "CA_MD_TOO_WEAK":
            return f"The certificate in {cert} is too weak. Have one issued with RSA 2048 or an EC key, and SHA-256."
        case _:
            return f"The TLS key in {key} is damaged. Copy it again."
