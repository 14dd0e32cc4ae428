"""The manifests, as far as they can be checked with no Kubernetes, cloud, Docker or Slurm."""

import json
import shlex
import subprocess
from importlib.resources import files
from pkgutil import resolve_name

import jsonschema
import pytest
import ray
import yaml
from ray.serve.schema import ServeDeploySchema

from moot.agents.errors import InputError
from moot.cluster.cli.app import app
from moot.cluster.serve.target import resolve
from support.debates import ROOT

MANIFESTS = ROOT / "cluster/manifests"


def read(name):
    return yaml.safe_load((MANIFESTS / name).read_text())


def test_the_jobs_command_is_valid_and_can_use_every_worker():
    job = read("rayjob.yaml")["spec"]
    _, bound, _ = app.parse_args(shlex.split(job["entrypoint"])[1:], exit_on_error=False)
    recipe, cluster = bound.arguments["flags"].apply(None), job["rayClusterSpec"]
    assert recipe.model.replicas.max == cluster["workerGroupSpecs"][0]["maxReplicas"]
    assert recipe.gpus == cluster["workerGroupSpecs"][0]["minReplicas"]
    assert cluster["rayVersion"] == ray.__version__


def test_the_service_names_a_builder_that_demands_a_key(tiny_model, monkeypatch):
    config = yaml.safe_load(read("rayservice.yaml")["spec"]["serveConfigV2"])
    (application,) = ServeDeploySchema.model_validate(config).applications
    settings = resolve(tiny_model, application.args["set"]).settings
    assert settings.replicas.min == settings.gpus == 2
    monkeypatch.delenv("MOOT_API_KEY", raising=False)
    with pytest.raises(InputError, match="MOOT_API_KEY"):
        resolve_name(application.import_path)({"target": tiny_model})


def test_the_vm_cluster_fits_rays_schema():
    cluster = read("vms.yaml")
    jsonschema.validate(cluster, json.loads((files("ray") / "autoscaler/ray-schema.json").read_text()))
    assert cluster["head_node_type"] in cluster["available_node_types"]
    for kind in cluster["available_node_types"].values():
        assert kind["node_config"].keys() >= {"ImageId", "IamInstanceProfile"}


def test_the_slurm_script_parses():
    assert subprocess.run(["bash", "-n", MANIFESTS / "slurm.sh"]).returncode == 0
