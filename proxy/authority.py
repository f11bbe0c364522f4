"""This installation's certificate authority, and the files through which a client comes to trust it.

Nothing is added to the system's trust store. A variable such as SSL_CERT_FILE replaces a client's
roots, so it is given a bundle: the roots that it had, and then the authority.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import certifi
from mitmproxy.certs import CertStore
from mitmproxy.options import CONF_BASENAME, KEY_SIZE

from ..errors import InputError, ServeError
from ..files import make_private_folder, private, write_private

_KEY, _CERTIFICATE, _PARAMETERS = (f"{CONF_BASENAME}-{part}.pem" for part in ("ca", "ca-cert", "dhparam"))
_REPLACING_ROOTS = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH")
_ADDING_ROOTS = ("NODE_EXTRA_CA_CERTS",)


@dataclass(frozen=True)
class Authority:
    folder: Path
    upstream_roots: Path
    """What an upstream's certificate is verified against."""
    variables: dict[str, str]
    """These make a client trust the authority, and all that it trusted before."""


def open_authority(environ: Mapping[str, str]) -> Authority:
    """Creates it on first use."""
    folder = _folder(environ)
    roots = _roots(environ)
    before = {"SSL_CERT_FILE": roots}
    before |= {variable: _named_by(variable, environ) or roots for variable in _REPLACING_ROOTS}
    before |= {variable: _named_by(variable, environ) for variable in _ADDING_ROOTS}
    try:
        make_private_folder(folder)
        with open(folder / "lock", "w", opener=private) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # Two first starts at once must end with one authority.
            if not (folder / _KEY).exists():
                _create(folder)
            own = _certificate(folder)
            bundles = {name: pem if own in pem else pem + b"\n" + own for name, pem in before.items()}
            variables = {name: str(_save(folder, pem)) for name, pem in bundles.items()}
            return Authority(folder, _save(folder, roots), variables)
    except OSError as error:
        raise ServeError(
            f"Cannot keep the certificate authority in {folder}: {error.strerror}. Name another with MEMTAP_CA_DIR."
        ) from None


def _folder(environ: Mapping[str, str]) -> Path:
    data = environ.get("XDG_DATA_HOME") or "~/.local/share"
    return Path(os.path.expanduser(environ.get("MEMTAP_CA_DIR") or f"{data}/memtap/ca")).absolute()


def _create(folder: Path) -> None:
    with TemporaryDirectory(dir=folder) as draft:
        title = f"memtap {os.urandom(4).hex()}"
        CertStore.create_store(Path(draft), CONF_BASENAME, KEY_SIZE, "memtap", title)  # pyright: ignore[reportUnknownMemberType]
        for name in (_PARAMETERS, _CERTIFICATE, _KEY):  # The key comes last, as it marks the rest as there.
            Path(draft, name).chmod(0o600 if name == _KEY else _public_mode(folder))
            Path(draft, name).replace(folder / name)


def _public_mode(folder: Path) -> int:
    """Certificates are no secret. Whoever was let into the folder, such as an agent's own user, may read them."""
    return 0o600 | (folder.stat().st_mode & 0o011) << 2


def _certificate(folder: Path) -> bytes:
    key = folder / _KEY
    afresh = "Delete it, and the next start makes a new authority."
    if key.stat().st_mode & 0o077:
        raise ServeError(f"Other users have access to the certificate authority's key, {key}. {afresh}")
    try:
        certificate = CertStore.from_files(key, folder / _PARAMETERS).default_ca
    except (ValueError, TypeError):
        raise ServeError(f"The certificate authority in {key} is damaged. {afresh}") from None
    if certificate.has_expired():
        raise ServeError(f"The certificate authority in {key} has expired. {afresh}")
    return certificate.to_pem()


def _roots(environ: Mapping[str, str]) -> bytes:
    """The user's if they name any. Otherwise the system's and certifi's, since clients differ in which they use."""
    if named := _named_by("SSL_CERT_FILE", environ) + _named_by("SSL_CERT_DIR", environ):
        return named
    system = Path(ssl.get_default_verify_paths().openssl_cafile)
    return b"\n".join(path.read_bytes() for path in (system, Path(certifi.where())) if os.access(path, os.R_OK))


def _named_by(variable: str, environ: Mapping[str, str]) -> bytes:
    """The certificates in the file or folders that the variable names."""
    files: list[Path] = []
    for path in map(Path, filter(None, environ.get(variable, "").split(os.pathsep))):
        # OpenSSL finds a folder's certificates by names such as 5ad8a5d6.0.
        files += sorted(filter(Path.is_file, path.glob("????????.[0-9]"))) if path.is_dir() else [path]
    try:
        pem = b"".join(file.read_bytes() + b"\n" for file in files)
        if pem:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem.decode("ascii", "ignore"))
    except ssl.SSLError:
        raise InputError(f"{variable} names a file that does not hold PEM certificates. Correct or unset it.") from None
    except OSError as error:
        raise InputError(f"{variable}: cannot read {error.filename}: {error.strerror}. Correct or unset it.") from None
    return pem


def _save(folder: Path, pem: bytes) -> Path:
    """Named by content, so that a start with other roots changes nothing under a running agent."""
    path = folder / f"bundle-{hashlib.sha256(pem).hexdigest()[:12]}.pem"
    if not path.exists():
        draft = path.with_suffix(".draft")
        write_private(draft, pem)
        draft.chmod(_public_mode(folder))
        draft.replace(path)
    return path
