"""Settings. A flag wins over a `MEMTAP_*` variable, that over the config file, and that over the default.

Every command imports this module, so it imports nothing heavy.
"""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar, cast, get_args

import click

from ..address import Address, password_variable, typed
from ..errors import InputError
from ..model import SECOND, Kind, Micros
from ..proxy.hosts import Host, parse_host
from ..proxy.routes import DEFAULT_ROUTES, MAX_PORT, Route, merge_routes, parse_route
from ..recorder.policy import Kept
from . import quantities, redaction
from .files import decode

Result = TypeVar("Result")

_SAFEGUARDS = (
    *((secret, f"{secret}_file") for secret in ("encryption_key", "token", "intercept_password")),
    *((key,) for key in ("redact", "redact_patterns", "require_token", "tls_cert")),
)
"""Each with the ways to give it."""


@dataclass(frozen=True)
class Settings:
    db: Address = Path("memtap.db")
    host: str = "127.0.0.1"
    port: int = 8877
    ui_port: int = 8878
    routes: tuple[Route, ...] = DEFAULT_ROUTES
    intercept_port: int | None = None
    intercept_hosts: tuple[Host, ...] = ()
    grace: float = 8.0
    """Seconds that open calls get to finish on a stop. Docker kills a container after ten."""
    judge: str = "local"
    judge_endpoint: str | None = None
    judge_model: str | None = None
    patch: Path | None = None
    log_format: str = "text"

    # Privacy
    redact: tuple[str, ...] = ()
    redact_patterns: tuple[tuple[str, str], ...] = ()
    redaction_key_file: Path | None = None

    # Encryption
    encryption_key_file: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    intercept_bind: str = "127.0.0.1"

    # Access
    ui_host: str | None = None
    """None for `host` under `serve`, and for loopback under `ui`."""
    require_token: str = "auto"

    # Retention. None leaves it to the mode.
    mode: str = "development"
    max_age: Micros | None = None
    max_size: int | None = None
    keep: tuple[Kept, ...] | None = None
    keep_for: Micros | None = None
    sample: float | None = None
    kinds: tuple[Kind, ...] | None = None
    check_every: Micros | None = None

    # A fleet
    outbox: Path = Path("memtap.outbox")
    outbox_size: int = 10**9
    retire_after: Micros = 900 * SECOND

    def override(self, **flags: object) -> Settings:
        """These settings with a command's flags applied. A flag that was not given is None or empty."""
        settings = self
        for key, value in flags.items():
            if value is not None and value != ():
                flag = "--" + (key if key == "kinds" else key.removesuffix("s")).replace("_", "-")
                settings = _assign(settings, key, value, flag)
        return settings

    def hand_down(self) -> None:
        """The store and the log read these from the environment, in this process and in those that it starts."""
        if self.log_format != Settings.log_format or "MEMTAP_LOG_FORMAT" in os.environ:
            os.environ["MEMTAP_LOG_FORMAT"] = self.log_format
        if password := password_variable(self.db):
            os.environ.update(password)
            os.environ.pop("MEMTAP_DB_PASSWORD_FILE", None)
        for key in ("redaction_key_file", "encryption_key_file"):
            variable = f"MEMTAP_{key.upper()}"
            # A key in a variable wins over a file that the config file names, as any variable does.
            if (path := getattr(self, key)) and not os.environ.get(variable.removesuffix("_FILE"), "").strip():
                os.environ[variable] = str(path.absolute())


def with_settings(command: Callable[..., Result]) -> Callable[..., Result]:
    """Give a click command `--db` and `--config`, and pass it `settings`."""

    @functools.wraps(command)
    def wrapper(*args: object, db: str | None, config: str | None, **kwargs: object) -> Result:
        settings = load_settings(db, config)
        settings.hand_down()
        return command(*args, settings=settings, **kwargs)

    db = click.option(
        "--db", metavar="PATH", help="A file, or a postgresql:// URL.  [default: MEMTAP_DB, or ./memtap.db]"
    )
    config = click.option("--config", metavar="FILE", help="A TOML file of settings.  [default: MEMTAP_CONFIG]")
    return db(config(wrapper))


def load_settings(
    db: str | None = None, config: str | None = None, environ: Mapping[str, str] = os.environ
) -> Settings:
    settings = Settings()
    if config := config or environ.get("MEMTAP_CONFIG"):
        settings = _from_file(Path(os.path.expanduser(config)))
    for key in _READERS:
        variable = f"MEMTAP_{key.upper()}"
        value = environ.get(variable, "")
        # Kubernetes sets MEMTAP_PORT=tcp://... in every pod that can see a service named memtap.
        if value.strip() and not value.startswith("tcp://"):
            settings = _assign(settings, key, value, variable)
    _refuse_emptied_safeguards(settings, environ)
    return settings.override(db=db)


def _refuse_emptied_safeguards(settings: Settings, environ: Mapping[str, str]) -> None:
    """An empty variable is what a secret that failed to mount leaves. Any other counts as not set."""
    for keys in _SAFEGUARDS:
        in_force = any(getattr(settings, key, None) != getattr(Settings, key, None) for key in keys)
        given = [variable for key in keys if (variable := f"MEMTAP_{key.upper()}") in environ]
        if given and not (in_force or any(environ[variable].strip() for variable in given)):
            raise InputError(
                f"{given[0]} is set, but empty, so memtap would run without that safeguard. "
                "Give it its value, or unset it to do without."
            )


def setting_variables() -> list[str]:
    return [f"MEMTAP_{key.upper()}" for key in _READERS]


def _assign(settings: Settings, key: str, value: object, source: str) -> Settings:
    try:
        read = _READERS[key](value)
        if key == "routes":
            read = merge_routes(settings.routes, read)
        elif key == "intercept_hosts":
            read = settings.intercept_hosts + read
        elif key == "redact_patterns":
            read = tuple(dict(settings.redact_patterns + read).items())
        return replace(settings, **{key: read})
    except InputError as problem:
        raise InputError(f"{source}: {problem}") from None


# The file


def _from_file(path: Path) -> Settings:
    settings = Settings()
    seen: dict[str, str] = {}
    for written, value in _read_toml(path).items():
        key = _known_key(written, path)
        if seen.setdefault(key, written) != written:
            raise InputError(f"{path}: {seen[key]!r} and {written!r} are the same setting. Keep one of them.")
        settings = _assign(settings, key, value, f"{path}, key {written!r}")
    beside = {key: path.parent / given for key in seen if isinstance(given := getattr(settings, key), Path)}
    return replace(settings, **beside)


def _read_toml(path: Path) -> dict[str, object]:
    import tomllib

    try:
        return tomllib.loads(decode(path.read_bytes()))
    except OSError as problem:
        raise InputError(f"Cannot read the config file {path}: {problem.strerror}. Check --config.") from None
    except UnicodeError:
        raise InputError(f"The config file {path} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as problem:
        raise InputError(
            f"The config file {path} is not valid TOML: {problem}. Write one setting a line, with text in "
            'straight quotes, as in host = "127.0.0.1", and a Windows path in single quotes.'
        ) from None


def _known_key(written: str, path: Path) -> str:
    key = re.sub(r"[-_\s]", "", written).lower()
    for known in _READERS:
        if known.replace("_", "") in (key, key + "s"):
            return known
    from difflib import get_close_matches

    guess = "".join(f" Did you mean {match!r}?" for match in get_close_matches(key, _READERS, n=1))
    raise InputError(f"{path}: there is no setting {written!r}.{guess} The top-level keys are {', '.join(_READERS)}.")


# Values


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise InputError("This needs some text. In a config file, put it in quotes.")
    return value.strip()


def _path(value: object) -> Path:
    return Path(os.path.expanduser(_text(value)))


def _port(value: object) -> int:
    digits = str(value).strip()
    if not re.fullmatch(r"[0-9]{1,5}", digits) or int(digits) > MAX_PORT:
        raise InputError(f"{value!r} is not a port. Give a number up to {MAX_PORT}, or 0 for any free port.")
    return int(digits)


def _seconds(value: object) -> float:
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", str(value).strip()):
        raise InputError(f"{value!r} is not a number of seconds. Give one such as 30 or 0.5.")
    return float(str(value))


def _routes(value: object) -> tuple[Route, ...]:
    return tuple(map(parse_route, _route_specs(value)))


def _route_specs(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for name, url in cast("dict[str, object]", value).items():
            if not isinstance(url, str):
                raise InputError(f'The route {name!r} needs a URL in quotes, as in {name} = "http://HOST:8000@9001".')
            yield f"{name}={url}"
    else:
        yield from _items(value)


def _hosts(value: object) -> tuple[Host, ...]:
    return tuple(map(parse_host, _items(value)))


def _items(value: object) -> list[str]:
    if isinstance(value, list | tuple):
        return list(map(_text, cast("list[object]", value)))
    return re.findall(r"[^,\s]+", _text(value))


def _not_blank(read: Callable[[object], Result]) -> Callable[[object], Result]:
    """`--redact "$UNSET"` must not pass for `--redact none`."""

    def checked(value: object) -> Result:
        for item in cast("list[object]", value) if isinstance(value, list | tuple) else [value]:
            if isinstance(item, str):
                _text(item)
        return read(cast("object", value))

    return checked


def _one_of(*names: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if (name := _text(value).lower()) not in names:
            raise InputError(f"There is no {value!r}. Give one of {', '.join(names)}.")
        return name

    return read


def _some_of(*names: str, empty: str) -> Callable[[object], tuple[str, ...]]:
    """`empty` is the word for a list with nothing in it."""

    def read(value: object) -> tuple[str, ...]:
        given = {_one_of(*names, empty)(item) for listed in _items(value) for item in _items(listed)}
        if empty in given and len(given) > 1:
            raise InputError(f"{empty!r} cannot be given with others.")
        return tuple(name for name in names if name in given)

    return read


_READERS: dict[str, Callable[[object], Any]] = {
    "db": lambda value: typed(_text(value)),
    "host": _text,
    "port": _port,
    "ui_port": _port,
    "routes": _routes,
    "intercept_port": _port,
    "intercept_hosts": _hosts,
    "grace": _seconds,
    "judge": _text,
    "judge_endpoint": _text,
    "judge_model": _text,
    "patch": _path,
    "log_format": _one_of("text", "json"),
    # Privacy
    "redact": _not_blank(redaction.read_detectors),
    "redact_patterns": _not_blank(redaction.read_patterns),
    "redaction_key_file": _path,
    # Encryption
    "encryption_key_file": _path,
    "tls_cert": _path,
    "tls_key": _path,
    "intercept_bind": _text,
    # Access
    "ui_host": _text,
    "require_token": _one_of("auto", "always", "remote"),
    # Retention
    "mode": _one_of("development", "staging", "production"),
    "max_age": quantities.age,
    "max_size": quantities.size,
    "keep": _some_of(*get_args(Kept), empty="none"),
    "keep_for": quantities.age,
    "sample": quantities.share,
    "kinds": _some_of(*get_args(Kind), empty="all"),
    "check_every": quantities.age,
    # A fleet
    "outbox": _path,
    "outbox_size": quantities.size,
    "retire_after": quantities.age,
}
