"""A Dockerfile's stages as folders, entered with bubblewrap. An instruction that is not known here is an error.

This machine's /usr and /etc, with a copy of a Python in /usr/local, stand in for the base image. The sandbox has one
user, so the steps that Docker runs as root run as the image's user too.
"""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

from .recipe import context, instructions

_LENT = ("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64")
_FOR_PIP = ("PIP_", "SSL_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


@dataclass
class Stage:
    root: Path
    python: Path
    user: str
    environment: dict[str, str] = field(default_factory=lambda: {"PATH": "/usr/local/bin:/usr/bin:/bin"})
    arguments: dict[str, str] = field(default_factory=dict)
    workdir: str = "/"
    volumes: list[str] = field(default_factory=list)
    commands: dict[str, list[str]] = field(default_factory=dict)
    """Of ENTRYPOINT, CMD and HEALTHCHECK."""

    def path(self, inside: str) -> Path:
        return self.root / os.path.join(self.workdir, inside).lstrip("/")

    def entering(self, variables: Mapping[str, str], options: Sequence[str] = (), *, built: bool = True) -> list[str]:
        """What goes before a command, which then is PID 1. Once built, only the volumes can be written."""
        uid, gid = self.user.split(":")
        words = ["bwrap", "--unshare-user", "--uid", uid, "--gid", gid, "--unshare-pid", "--as-pid-1"]
        words += ["--die-with-parent", "--bind", str(self.root), "/", "--proc", "/proc", "--dev", "/dev"]
        for lent in (*_LENT, str(self.python)):  # The copy of Python may look for its library where it was built.
            words += ["--ro-bind-try", lent, lent]
        words += ["--ro-bind" if built else "--bind", str(self.path("/usr/local")), "/usr/local", *options]
        for volume in self.volumes:
            words += ["--bind", str(self.path(volume)), volume]
        words += [*(["--remount-ro", "/"] if built else []), "--chdir", self.workdir, "--clearenv"]
        for name, value in {**self.environment, **variables}.items():
            words += ["--setenv", name, value]
        return [*words, "--"]


def build(source: Path, folder: Path, python: Path, given: Mapping[str, str]) -> Stage:
    """The last stage. `python` is the prefix of an installation, and `given` has the build arguments."""
    steps = list(instructions(source / "Dockerfile"))
    user = dict(steps)["USER"]
    stages: dict[str, Stage] = {}
    stage = Stage(folder, python, user)
    for keyword, rest in steps:
        print(f"{keyword} {rest}"[:100], flush=True)
        words = [Template(word).safe_substitute(stage.arguments | stage.environment) for word in shlex.split(rest)]
        match keyword:
            case "FROM":
                name = words[2] if words[1:] else "image"
                stage = stages[name] = _base(folder / name, python, user)
            case "ARG":
                name, _, default = words[0].partition("=")
                stage.arguments[name] = given.get(name, default)
            case "ENV":
                stage.environment |= dict(word.split("=", 1) for word in words)
            case "WORKDIR":
                stage.workdir = words[0]
                stage.path(".").mkdir(parents=True, exist_ok=True)
            case "COPY" if words[0].startswith("--from="):
                origin = stages[words[0].removeprefix("--from=")]
                shutil.copytree(origin.path(words[1]), stage.path(words[2]), symlinks=True)
            case "COPY" if not words[0].startswith("--"):
                _copy(source, words[:-1], stage.path(words[-1]))
            case "RUN":
                lent = {name: value for name, value in os.environ.items() if name.upper().startswith(_FOR_PIP)}
                subprocess.run([*stage.entering(lent | stage.arguments, built=False), "sh", "-c", rest], check=True)
            case "VOLUME":
                stage.volumes += words
            case "ENTRYPOINT" | "CMD" | "HEALTHCHECK":
                stage.commands[keyword] = json.loads(rest[rest.index("[") :])
            case "USER" | "EXPOSE":
                pass
            case _:
                raise SystemExit(f"This script cannot follow `{keyword} {rest}`.")
    return stage


def _base(root: Path, python: Path, user: str) -> Stage:
    """As in the official image, Python comes with no bytecode, no tests and no package but pip."""

    def left_out(parent: str, names: list[str]) -> list[str]:
        if parent.endswith("site-packages"):
            return [name for name in names if not name.startswith("pip")]
        return [name for name in names if name in ("__pycache__", "test", "tests")]

    stage = Stage(root, python, user)
    shutil.copytree(python, stage.path("/usr/local"), symlinks=True, ignore=left_out)
    stage.path("/tmp").mkdir()
    return stage


def _copy(source: Path, names: Sequence[str], into: Path) -> None:
    files = context(source)
    for name in names:
        if not (found := [file for file in files if file.is_relative_to(name)]):
            raise SystemExit(f"COPY {name}: that is not in the context.")
        for file in found:
            target = into / (file.name if file == Path(name) else file.relative_to(name))
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source / file, target)
