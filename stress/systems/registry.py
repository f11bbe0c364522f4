"""From what a user types after --system to a class. Nothing is imported until `Choice.load`."""

from __future__ import annotations

import hashlib
import os
import re
import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Literal, NamedTuple

from ...errors import InputError
from ...model import Value

METHODS = ("store_conversation", "retrieve_memories", "get_all_memories")
_EXTRA = "'memtap[stress]'"


class Adapter(NamedTuple):
    where: str
    """`module:Class`, in this package."""
    imports: tuple[str, ...] = ()
    """The top-level modules that it needs."""
    install: str = _EXTRA
    """What to give pip, to have them."""
    target: Literal["never", "optional", "required"] = "never"
    """Whether it takes a server's address."""
    embeds: bool = True
    """It calls the embedding endpoint."""
    thinks: bool = False
    """It calls a model of its own."""
    takes_k: bool = True


ADAPTERS = {
    "long-context": Adapter("long_context:LongContext", embeds=False, takes_k=False),
    "rag-chroma": Adapter("rag:ChromaRag", ("chromadb",), target="optional"),
    "rag-qdrant": Adapter("rag:QdrantRag", ("qdrant_client",), target="optional"),
    "mem0": Adapter("mem0:Mem0", ("mem0", "qdrant_client"), target="optional", thinks=True),
    "evermemos": Adapter("evermemos:EverMemOS", target="required", embeds=False),
    "amem": Adapter("amem:AMem", ("agentic_memory",), "a-mem", thinks=True),
    "simplemem": Adapter("simplemem:SimpleMem", ("simplemem",), "simplemem", thinks=True),
    "structmem": Adapter("structmem:StructMem", ("lightmem",), "git+https://github.com/zjunlp/LightMem", thinks=True),
}


class Choice(Value, frozen=True):
    """One system that the user named."""

    name: str
    source: str
    """A module's name, or a file's absolute path."""
    class_name: str
    target: str | None = None

    @property
    def adapter(self) -> Adapter | None:
        """None for a user's own system."""
        return ADAPTERS[self.name] if self.source.startswith(f"{__package__}.") and self.name in ADAPTERS else None

    def require(self) -> None:
        if (adapter := self.adapter) and (missing := [name for name in adapter.imports if find_spec(name) is None]):
            raise InputError(f"{self.name} needs {', '.join(missing)}. Install it: pip install {adapter.install}")

    def file(self) -> Path | None:
        """The one that defines it. Nothing is imported to find it."""
        stems = [Path(folder, *self.source.split(".")) for folder in ("", *sys.path)]
        files = [Path(self.source), *(path for stem in stems for path in (stem / "__init__.py", Path(f"{stem}.py")))]
        return next((path for path in files if path.suffix == ".py" and os.access(path, os.R_OK)), None)

    def digest(self) -> str:
        """Of its file, so that results do not outlive an edit."""
        return hashlib.sha256(file.read_bytes()).hexdigest()[:12] if (file := self.file()) else "unknown"

    def load(self) -> type:
        module = _run_file(Path(self.source)) if self.source.endswith(".py") else import_module(self.source)
        if not callable(found := getattr(module, self.class_name, None)):
            raise InputError(f"{self.source} has no class {self.class_name}.")
        return found  # pyright: ignore[reportReturnType]


def choose(spec: str) -> Choice:
    """Reads `NAME`, `module:Class` or `file.py:Class`, each with an optional `=URL`."""
    name, target = spec.strip(), None
    if named := re.fullmatch(r"(.*?)=(\w+://.*)", name):
        name, target = named[1], named[2].rstrip("/")
    if adapter := ADAPTERS.get(name):
        if target and adapter.target == "never":
            raise InputError(f"{name} has no server, so it takes no address. Write --system {name}.")
        if not target and adapter.target == "required":
            raise InputError(f"{name} needs the address of its server. Write --system {name}=URL.")
        module, _, class_name = adapter.where.partition(":")
        return Choice(name, f"{__package__}.{module}", class_name, target)
    source, _, class_name = name.rpartition(":")
    if not (class_name.isidentifier() and (source.endswith(".py") or all(map(str.isidentifier, source.split("."))))):
        if (start := name.partition("=")[0]) in ADAPTERS:
            raise InputError(f"The address after {start}= must start with http:// or https://.")
        raise InputError(
            f"There is no system called {start!r}. Use {', '.join(ADAPTERS)}, or module:Class or file.py:Class."
        )
    if source.endswith(".py"):
        if not (path := Path(source).expanduser()).is_file():
            raise InputError(f"There is no file {source}. Check --system.")
        source = str(path.resolve())
    return Choice(class_name, source, class_name, target)


def _run_file(path: Path) -> object:
    """As Python runs a script, with the files beside it importable; but not as `__main__`."""
    sys.path.insert(0, str(path.parent))
    name = f"stressed_{path.stem}" if path.stem in sys.modules else path.stem
    spec = spec_from_file_location(name, path)
    assert spec
    assert spec.loader
    sys.modules[name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
