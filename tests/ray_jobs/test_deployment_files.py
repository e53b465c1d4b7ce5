"""cluster.yaml, the KubeRay examples and the Serve config, checked offline."""

import shlex
import shutil
import tomllib
from pathlib import Path
from zipfile import ZipFile

import botocore.session
import kubernetes_validate
import pytest
import ray
import yaml
from botocore.validate import validate_parameters
from packaging.requirements import Requirement
from ray._private.runtime_env.packaging import create_package
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.serve.schema import ServeDeploySchema
from typer.main import get_command

from ray_jobs.capacity import fits, launcher_ceiling
from ray_jobs.cli import app
from ray_jobs.recipe import BUILT_IN, Workers, load_recipe
from ray_jobs.train import rsft
from serve_apps.settings import ServeSettings

ROOT = Path(__file__).parents[2]
CLUSTERS = ["cluster.yaml", "deploy/cluster-efa.yaml"]


def read(name):
    return yaml.safe_load((ROOT / name).read_text())


@pytest.mark.parametrize("name", CLUSTERS)
def test_the_cluster_meets_the_schema_of_ray_up_and_is_closed(name):
    config = prepare_config(read(name))
    validate_config(config)
    assert config["auth_mode"] == "token"
    assert "0.0.0.0" not in str(config)
    assert "GPU" not in config["available_node_types"][config["head_node_type"]]["resources"]


@pytest.mark.parametrize("name", CLUSTERS)
def test_every_node_is_a_valid_ec2_request_with_a_current_driver(name):
    ec2 = botocore.session.get_session().get_service_model("ec2")
    for kind in read(name)["available_node_types"].values():
        request = kind["node_config"] | {"MinCount": 1, "MaxCount": 1}
        request.pop("SubnetIds", None)  # Ray's own key
        validate_parameters(request, ec2.operation_model("RunInstances").input_shape)
        assert "nvidia-driver-gpu-ubuntu-24.04" in request["ImageId"]


def test_nodes_install_versions_that_the_project_allows():
    lines = (ROOT / "deploy/constraints.txt").read_text().splitlines()[1:]
    pinned = dict(line.split("==") for line in lines)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = map(Requirement, project["dependencies"] + project["optional-dependencies"]["vllm"])
    stale = [str(r) for r in wanted if pinned.get(r.name, "0") not in r.specifier]
    assert stale == [], "Run `make constraints`."


@pytest.mark.parametrize("file", sorted(ROOT.glob("ray_jobs/recipes/*.yaml")), ids=lambda f: f.stem)
@pytest.mark.parametrize("recipe", ["gpu", "paper"])
def test_every_recipe_fits_the_cluster(file, recipe):
    sections = read(file)[recipe].items()
    layout = {
        name: Workers(**{key: section[key] for key in section.keys() & Workers.model_fields})
        for name, section in sections
        if isinstance(section, dict) and "gpus" in section
    }
    assert layout
    assert fits(layout, launcher_ceiling(ROOT / "cluster.yaml"))


@pytest.mark.parametrize(
    "name", [*CLUSTERS, "deploy/Dockerfile", "deploy/rayjob.yaml", "deploy/rayservice.yaml"]
)
def test_clusters_run_the_ray_that_is_installed(name):
    assert ray.__version__ in (ROOT / name).read_text()


@pytest.mark.parametrize(
    ("name", "section"), [("rayjob", "rayClusterSpec"), ("rayservice", "rayClusterConfig")]
)
def test_every_pod_meets_the_schema_of_kubernetes(name, section):
    """KubeRay's resource definitions embed this schema, and are themselves in no package."""
    cluster = read(f"deploy/{name}.yaml")["spec"][section]
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        pod = {"apiVersion": "v1", "kind": "Pod", **group["template"]}
        kubernetes_validate.validate(pod, "1.36", strict=True)
        pod["spec"]["containers"][0]["resource"] = {}
        with pytest.raises(kubernetes_validate.ValidationError):
            kubernetes_validate.validate(pod, "1.36", strict=True)


def test_the_serve_configs_and_recipes_are_valid():
    embedded = yaml.safe_load(read("deploy/rayservice.yaml")["spec"]["serveConfigV2"])
    for config in (read("serve_apps/config.yaml"), embedded):
        (application,) = ServeDeploySchema.model_validate(config).applications
        assert len(ServeSettings.model_validate(application.args).models) == 3
    gpus = [
        load_recipe(ServeSettings, "serve", name, ["models=[a]"]).reasoning.gpus
        for name in BUILT_IN
    ]
    assert gpus == sorted(set(gpus))


def test_the_example_job_is_a_valid_command():
    name, *arguments = shlex.split(read("deploy/rayjob.yaml")["spec"]["entrypoint"])[3:]
    assert get_command(app).commands[name].make_context(name, arguments).params["recipe"] == "gpu"


def test_a_job_that_uploads_the_checkout_leaves_out_environments_and_runs(tmp_path):
    checkout, upload = tmp_path / "checkout", tmp_path / "upload.zip"
    for package in ("pvdx", "ray_jobs", "revl", "seg", "serve_apps", "tune_spaces"):
        shutil.copytree(ROOT / package, checkout / package)
    shutil.copy(ROOT / ".gitignore", checkout)
    for folder in (".venv", ".venv-vllm", "runs"):
        (checkout / folder).mkdir()
        (checkout / folder / "weights").write_bytes(b"weights")
    create_package(str(checkout), upload, include_gitignore=True)
    assert {"serve_apps/api/web/index.html", "pvdx/runs/session.py"} < {*ZipFile(upload).namelist()}
    assert not any(name.endswith("/weights") for name in ZipFile(upload).namelist())
    assert upload.stat().st_size < 20_000_000


@pytest.mark.parametrize("count", [1, 2])
def test_rsft_on_a_cpu_fills_two_cores_with_one_worker_or_two(count):
    workers = load_recipe(rsft.Recipe, "rsft", "cpu", [f"workers.count={count}"]).workers
    assert workers.count * workers.cpus == 2
