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
    "fleet",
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

from tests.support.postgres import MISSING, programs, running_postgres  # noqa: E402
from tests.support.traffic import traffic  # noqa: E402, F401


def pytest_addoption(parser):
    parser.addoption(
        "--engine",
        choices=["sqlite", "postgres"],
        default="sqlite",
        help="Where the fixtures keep their recordings. tests/store always takes both.",
    )
    parser.addoption("--require-postgres", action="store_true", help="Fail the tests that would be skipped without it.")


@pytest.fixture(scope="session")
def postgres(pytestconfig):
    """Each process of the test run has its own, so a test may stop it."""
    if not programs():
        (pytest.fail if pytestconfig.getoption("require_postgres") else pytest.skip)(MISSING)
    with running_postgres(fsync="off") as cluster:
        yield cluster


@pytest.fixture
def store(postgres):
    """The address of a shared store that holds nothing yet."""
    yield (server := postgres.new_store())
    postgres.drop(server)


@pytest.fixture(scope="session", autouse=True)
def _recordings_follow_the_engine(request):
    if request.config.getoption("engine") == "postgres":
        from tests.support.recording import Recording

        Recording.cluster = request.getfixturevalue("postgres")


@pytest.fixture
def engine(pytestconfig):
    return pytestconfig.getoption("engine")


@pytest.fixture
def address(engine, request, tmp_path):
    return request.getfixturevalue("store") if engine == "postgres" else tmp_path / "memtap.db"


def pytest_terminal_summary(terminalreporter):
    skipped = [report for report in terminalreporter.stats.get("skipped", []) if MISSING in str(report.longrepr)]
    if files := sorted({report.nodeid.partition("::")[0] for report in skipped}):
        terminalreporter.write_line(f"Skipped {len(skipped)} tests, since {MISSING}. They are in {', '.join(files)}.")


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
