"""Create or update `.venv`: `install.py base|demo|dev STAMP`. Standard library only; `environment.sh` runs it.

uv installs several times faster than pip, so it goes first, with pip's index and certificate.
Where it cannot follow pip's settings, or fails, pip does the work.
"""

from __future__ import annotations

import fcntl
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
BUILT_AT = VENV / "built-at"

EXTRAS = {"base": "", "demo": "[demo]", "dev": "[demo,dev]"}
"""Each set holds those before it."""
OLD_MEM0 = "mem0ai==1.0.11"
"""The tests run Mem0's older, two-call extraction too, with this on PYTHONPATH."""
FRAMEWORKS = "tests/frameworks/requirements.lock"
"""What LangChain and LlamaIndex need beyond the main lock. Only the agents that the tests start import them."""
NODE_PACKAGES = ("openai@6.49.0", "chromadb@3.5.0", "semver@7.7.1")
"""For the tests' JavaScript agent. openai 7 needs Node.js 22."""

PIP_TO_UV = {"index-url": "UV_DEFAULT_INDEX", "cert": "SSL_CERT_FILE"}
PIP_ONLY = {"no-index", "proxy", "client-cert", "trusted-host"}


def main(wanted: str, stamp: str) -> None:
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not usable():
            create()
        elif read(VENV / f"stamp-{wanted}") == stamp and (VENV / "bin" / "memtap").exists():
            return  # Another run did it while this one waited.
        print(f"memtap: installing into {VENV}. Later runs skip this.", flush=True)
        install("--constraint", "requirements.lock", "--editable", f".{EXTRAS[wanted]}")
        if wanted == "dev":
            install("--no-deps", "--upgrade", "--target", str(VENV / "mem0-1"), OLD_MEM0)
            shutil.rmtree(VENV / "frameworks", ignore_errors=True)
            install("--no-deps", "--target", str(VENV / "frameworks"), "--requirement", FRAMEWORKS)
            install_node_packages()
        # Where PYTHONDONTWRITEBYTECODE is set, as in many containers, every command would compile the source anew.
        packages = [str(marker.parent) for marker in ROOT.glob("*/__init__.py") if marker.parent.name != "tests"]
        output(PYTHON, "-I", "-m", "compileall", "-q", *packages, *ROOT.glob("*.py"))
        BUILT_AT.write_text(str(ROOT))
        for name in list(EXTRAS)[: list(EXTRAS).index(wanted) + 1]:
            (VENV / f"stamp-{name}").write_text(stamp)


def usable() -> bool:
    """An environment that was moved still runs, but its commands name the old place."""
    moved = read(BUILT_AT) not in (None, str(ROOT))
    return not moved and output(PYTHON, "-I", "-c", "import sys; assert sys.version_info >= (3, 11)") is not None


def create() -> None:
    if VENV.exists() and not (VENV / "pyvenv.cfg").exists() and any(VENV.iterdir()):
        sys.exit(f"memtap: {VENV} is not a Python environment. Move it away, and run this again.")
    if not run(sys.executable, "-I", "-m", "venv", "--clear", "--without-pip", VENV):
        sys.exit(f"memtap: cannot create {VENV}. Check that you may write there.")


def install(*arguments: str) -> None:
    settings = pip_settings()
    if not PIP_ONLY & settings.keys() and (uv := find_uv()):
        translated = {PIP_TO_UV[name]: value for name, value in settings.items() if name in PIP_TO_UV}
        if run(uv, "pip", "install", "--quiet", "--python", PYTHON, *arguments, env=translated | dict(os.environ)):
            return
        print("memtap: uv failed, so pip is tried.", flush=True)
    if not run(*pip(), "install", "--quiet", *arguments):
        sys.exit("memtap: the packages could not be installed. Check that pip reaches an index, and run this again.")


def install_node_packages() -> None:
    """Node.js is optional: without it, or without its packages, one test file is skipped."""
    flags = ("--silent", "--no-save", "--no-audit", "--no-fund", "--ignore-scripts", "--omit=optional")
    patience = ("--fetch-retries=1", "--fetch-timeout=20000")
    npm = shutil.which("npm")
    if npm and not run(npm, "install", "--prefix", VENV / "node", *flags, *patience, *NODE_PACKAGES):
        print("memtap: npm could not install its packages, so the JavaScript agent's tests are skipped.", flush=True)


def find_uv() -> str | None:
    if not (found := shutil.which("uv") or shutil.which("uv", path=VENV / "bin")):
        run(*pip(), "install", "--quiet", "--only-binary", "uv", "uv")
    return found or shutil.which("uv", path=VENV / "bin")


def pip() -> list[str | Path]:
    """The environment's own pip; or the system's, where Python comes without `ensurepip`, as on Debian."""
    if not has_pip(PYTHON) and output(PYTHON, "-I", "-m", "ensurepip") is None:
        if not has_pip(sys.executable):
            sys.exit("memtap: this Python has no pip. Install the python3-venv package or uv, and run this again.")
        return [sys.executable, "-P", "-m", "pip", "--disable-pip-version-check", "--python", PYTHON]
    return [PYTHON, "-P", "-m", "pip", "--disable-pip-version-check"]


def has_pip(python: str | Path) -> bool:
    return output(python, "-P", "-c", "import pip") is not None


@cache
def pip_settings() -> dict[str, str]:
    """From pip's files and variables, as pip itself ranks them."""
    if not has_pip(sys.executable):
        output(PYTHON, "-I", "-m", "ensurepip")
    listed = output(sys.executable if has_pip(sys.executable) else PYTHON, "-P", "-m", "pip", "config", "list") or ""
    return {
        name: value
        for section in ("global", "install", ":env:")
        for name, value in re.findall(rf"^{section}\.([\w-]+)='(.+)'$", listed, re.MULTILINE)
    }


def run(*command: str | Path, env: dict[str, str] | None = None) -> bool:
    return subprocess.run(command, cwd=ROOT, env=env).returncode == 0


def output(*command: str | Path) -> str | None:
    """None if the command fails."""
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None


def read(path: Path) -> str | None:
    return path.read_text() if path.is_file() else None


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit("memtap: the set-up was interrupted. The next run completes it.")
