"""Which package may import which. A new package needs a row here."""

import ast
import sys
from importlib.util import resolve_name

import pytest

from tests.support.source import ROOT, source_files

LEAVES = {"address", "model", "filters", "text", "controls", "errors", "files", "__init__", "__version__"}
CORE = {"store", "interceptors", "patches", "attribution"}
FACES = {"cli", "web", "demo", "stress"}
MAY_IMPORT = {
    **{leaf: set() for leaf in LEAVES},
    "store": set(),
    "interceptors": set(),
    "attribution": CORE,
    "patches": set(),
    "proxy": {"patches"},
    "recorder": CORE,
    "export": CORE,
    "api": CORE | {"recorder"},
    **{face: CORE | FACES | {"proxy", "recorder", "export"} for face in (*FACES, "__main__")},
}
REAL_CLIENTS = {"mem0", "chromadb", "qdrant_client", "openai", "anthropic"}
RELAY_LIBRARIES = {
    "httptools",
    "aiohappyeyeballs",
    "prometheus_client",
    "uvloop",
    "zstandard",
    "h11",
    "h2",
    "hyperframe",
    "msgspec",
    "mitmproxy",
    "certifi",
}


def imports(path, source=None):
    """Every dotted name that a module imports, at its top or inside a function."""
    package = ".".join(["memtap", *path.parent.parts])
    for node in ast.walk(ast.parse(source or (ROOT / path).read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def breaches(path, source=None):
    owner = path.parts[0].removesuffix(".py")
    allowed = MAY_IMPORT[owner] | LEAVES | {owner}
    return [name for name in imports(path, source) if name.startswith("memtap.") and name.split(".")[1] not in allowed]


def libraries(path):
    return {name.partition(".")[0] for name in imports(path)} - sys.stdlib_module_names


@pytest.fixture(scope="module")
def modules():
    return [path for path in source_files() if path.suffix == ".py"]


def test_each_package_imports_only_those_below_it(modules):
    assert {str(path): found for path in modules if (found := breaches(path))} == {}


def test_a_late_relative_import_is_caught(modules):
    relay = next(path for path in modules if path.match("proxy/relay.py"))
    assert breaches(relay, "def late():\n    from .. import model, store") == ["memtap.store"]


def test_the_proxy_imports_only_its_few_libraries(modules):
    used = set().union(*(libraries(path) for path in modules if path.parts[0] == "proxy"))
    assert used - {"memtap"} == RELAY_LIBRARIES


def test_the_hook_needs_only_the_standard_library_of_python_3_9(modules):
    hook = [path for path in modules if path.parts[:2] == ("proxy", "hook")]
    for path in hook:
        ast.parse((ROOT / path).read_bytes(), feature_version=(3, 9))
        assert libraries(path) <= {"memtap"}
        assert all(name.startswith("memtap.proxy.hook.") for name in imports(path) if name.startswith("memtap."))
    assert [path.name for path in hook if path.parent.name == "path"] == ["sitecustomize.py"]


def test_only_the_demo_and_the_stress_suite_import_the_real_clients(modules):
    assert {path.parts[0] for path in modules if libraries(path) & REAL_CLIENTS} == {"demo", "stress"}


def test_the_demo_agent_knows_nothing_of_memtap(modules):
    [agent] = [path for path in modules if path.match("demo/agent.py")]
    assert "memtap" not in libraries(agent)
