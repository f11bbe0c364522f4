"""What the files in deploy/ give each container."""

import re

import yaml

from tests.support.source import ROOT

DEPLOY = ROOT / "deploy"
COMPOSE = yaml.safe_load((DEPLOY / "compose/compose.yaml").read_text())
KUSTOMIZATION = yaml.safe_load((DEPLOY / "kubernetes/kustomization.yaml").read_text())
POD = next(yaml.safe_load_all((DEPLOY / "kubernetes/agent.yaml").read_text()))["spec"]["template"]["spec"]
CONTAINERS = {container["name"]: container for container in (*POD["initContainers"], *POD["containers"])}


def in_compose(service, **given):
    """Its variables, where `given` are those of the shell."""
    return {
        name: re.sub(r"\$\{(\w+):-([^}]*)}", lambda found: given.get(found[1], found[2]), value)
        for name, value in COMPOSE["services"][service]["environment"].items()
    }


def in_kubernetes(container):
    return {variable["name"]: variable["value"] for variable in CONTAINERS[container]["env"]}
