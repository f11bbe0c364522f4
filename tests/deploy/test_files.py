"""The Dockerfile and the examples agree with the source, and with each other. scripts/check_image.py runs the first."""

import re
import shutil
from pathlib import Path

import pytest
from memtap.cli.settings import Settings, load_settings
from memtap.cli.variables import is_known

from scripts.image.recipe import context, instructions
from tests.deploy.examples import COMPOSE, CONTAINERS, DEPLOY, KUSTOMIZATION, POD, in_compose, in_kubernetes
from tests.support.source import ROOT, source_files

IMAGE = dict(instructions(ROOT / "Dockerfile"))
"""The last instruction of each kind."""
STRAYS = ("memtap.db", "memtap.db.graph-wal", ".env", "key", "tls.pem", "memtap.toml", "cases.json", "audit.html")


def test_the_context_holds_the_source_and_no_stray_file(tmp_path):
    wanted = [*source_files(), *map(Path, ("README.md", "pyproject.toml", "requirements.lock"))]
    folders = ("", "cli", "web/static", "deploy/compose/secrets", ".git")
    strays = [Path(folder, name) for folder in folders for name in STRAYS]
    for path in (*wanted, *strays, Path("my_agent.py"), Path(".venv/lib/site.py")):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    assert set(strays) < set(context(tmp_path))
    shutil.copy(ROOT / ".dockerignore", tmp_path)
    assert set(context(tmp_path)) == set(wanted), "Add the new package, module or kind of file to .dockerignore."


@pytest.mark.parametrize(
    "file", ["Dockerfile", "deploy/compose/compose.yaml", "deploy/kubernetes/agent.yaml", "docs/sidecar.md"]
)
def test_every_variable_is_a_real_one(file):
    named = set(re.findall(r"MEMTAP_[A-Z_]*[A-Z]\b", (ROOT / file).read_text())) - {"MEMTAP_REDACTT"}
    assert named
    assert [name for name in named if not is_known(name)] == []


@pytest.mark.parametrize("variables", [in_compose("memtap"), in_kubernetes("memtap")])
def test_the_examples_turn_every_safeguard_on(variables):
    settings = load_settings(environ=variables)
    assert settings.mode == "production"
    assert all((settings.max_size, settings.redact, settings.redaction_key_file, settings.encryption_key_file))
    assert variables["MEMTAP_TOKEN_FILE"]


def key_files(variables):
    return {value for name, value in variables.items() if name.endswith("_FILE")}


@pytest.mark.parametrize("name", ["agent", "memtap"])
def test_a_container_is_given_the_secrets_that_it_names_and_no_others(name):
    assert key_files(in_compose(name)) == {f"/run/secrets/{each}" for each in COMPOSE["services"][name]["secrets"]}

    files = {secret["name"]: secret["files"] for secret in KUSTOMIZATION["secretGenerator"]}
    held = {volume["name"]: files[volume["secret"]["secretName"]] for volume in POD["volumes"] if "secret" in volume}
    mounts = CONTAINERS[name]["volumeMounts"]
    mounted = {f"{mount['mountPath']}/{Path(file).name}" for mount in mounts for file in held.get(mount["name"], ())}
    assert key_files(in_kubernetes(name)) == mounted


def test_in_a_pod_traffic_stays_on_loopback_and_probes_reach_the_ui_port():
    settings, sidecar = load_settings(environ=in_kubernetes("memtap")), CONTAINERS["memtap"]
    assert (settings.host, settings.ui_host, sidecar["restartPolicy"]) == ("127.0.0.1", "0.0.0.0", "Always")
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert sidecar[probe]["httpGet"] == {"path": "/healthz", "port": settings.ui_port}
    assert in_kubernetes("agent")["OPENAI_BASE_URL"].startswith(f"http://{settings.host}:{settings.port}/")


def test_compose_publishes_only_on_loopback_and_never_the_traffic_port():
    published = [port for service in COMPOSE["services"].values() for port in service.get("ports", ())]
    assert published == ["127.0.0.1:8080:8080", f"127.0.0.1:{Settings.ui_port}:{Settings.ui_port}"]


def test_the_examples_use_the_image_s_user_and_volume():
    security = CONTAINERS["memtap"]["securityContext"]
    assert IMAGE["USER"] == f"{security['runAsUser']}:{POD['securityContext']['fsGroup']}" != "0:0"
    assert {"name": "recording", "mountPath": IMAGE["VOLUME"]} in CONTAINERS["memtap"]["volumeMounts"]
    assert COMPOSE["services"]["memtap"]["volumes"] == [f"recording:{IMAGE['WORKDIR']}"]
    assert IMAGE["EXPOSE"] == f"{Settings.port} {Settings.ui_port}"


def test_the_agent_and_its_store_have_the_versions_that_the_tests_run():
    pins = (DEPLOY / "compose/agent/requirements.txt").read_text().split()
    assert set(pins) <= set((ROOT / "requirements.lock").read_text().splitlines())
    image = COMPOSE["services"]["chroma"]["image"]
    assert f"chromadb=={image.partition(':')[2]}" in pins
    assert f"image: {image}\n" in (DEPLOY / "kubernetes/chroma.yaml").read_text()


def test_the_agent_knows_nothing_of_memtap():
    assert [path for path in DEPLOY.glob("compose/agent/*.*") if "memtap" in path.read_text().lower()] == []
