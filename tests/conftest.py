"""Keeps every test on this machine. It runs before any client is imported, as they read these variables once."""

import atexit
import gc
import os
import shutil
import tempfile

import pytest
from hypothesis import HealthCheck, settings

DIVERTING_PREFIXES = ("OPENAI_", "OPENROUTER_", "ANTHROPIC_", "CHROMA_", "MEM0_", "MEMTAP_")
PROXY_VARIABLES = {"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"}
TEST_INPUTS = {"MEMTAP_LOCOMO"}
SLOWEST_FOLDERS = (
    "run",
    "demo",
    "frameworks",
    "bench",
    "stress",
    "fix",
    "e2e",
    "load",
    "cli",
    "web",
    "proxy",
    "faults",
)

for name in set(os.environ) - TEST_INPUTS:
    if name.startswith(DIVERTING_PREFIXES) or name.upper() in PROXY_VARIABLES:
        del os.environ[name]

mem0_dir = tempfile.mkdtemp(prefix="memtap-tests-")
atexit.register(shutil.rmtree, mem0_dir, ignore_errors=True)
os.environ.update(MEM0_DIR=mem0_dir, MEM0_TELEMETRY="false", ANONYMIZED_TELEMETRY="false")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

pytest.register_assert_rewrite("tests.support")

from tests.support.traffic import traffic  # noqa: E402, F401


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, to use the time in which a test waits for a timeout or a server."""
    return (yield) + 1


def pytest_collection_modifyitems(items):
    """Long files start first, so that parallel workers finish together."""
    ranks = {f"tests/{folder}": rank for rank, folder in enumerate(SLOWEST_FOLDERS)}
    items.sort(key=lambda item: ranks.get("/".join(item.nodeid.split("/")[:2]), len(ranks)))


def pytest_collection_finish():
    """What the imports made stays to the end, and walking it would be most of each garbage collection."""
    gc.freeze()
