"""`ray job submit` to a real head node, with everything in object storage."""

import json
import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import boto3
import psutil
import pytest
import yaml

from benchmarks.endpoints.load import wait_until
from pvdx import simulate
from ray_jobs.cluster import _EMBEDDED
from tests.revl import tiny
from tests.revl.test_screen import TINY
from tests.seg.tiny import MODEL
from tests.serve_apps.conftest import cell

ROOT = Path(__file__).parents[2]
KEYS = {"aws_access_key_id": "testing", "aws_secret_access_key": secrets.token_hex(20)}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
def s3(s3_address):
    return boto3.resource("s3", "us-east-1", endpoint_url=f"http://{s3_address}", **KEYS)


@contextmanager
def node(command, environment, log):
    """A Ray node, until the block ends."""
    with log.open("w") as output:
        process = psutil.Popen(
            command,
            env=environment | {"PYTHONUNBUFFERED": "1"},
            cwd="/",
            stdout=output,
            stderr=output,
        )
        try:
            wait_until(lambda: "runtime started" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield
        finally:
            family = [*process.children(recursive=True), process] if process.poll() is None else []
            for each in family:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            process.wait()


@pytest.fixture
def head(s3, tmp_path, request):
    """The environment in which `ray` and `serve` talk to a new head node."""
    (home := tmp_path / "home").mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # else Ray asks metadata addresses
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "PVDX_", "AWS_"))}
    environment = inherited | _EMBEDDED | {name.upper(): key for name, key in KEYS.items()}
    environment |= {
        "HOME": str(home),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        # On a busy machine, Serve's proxy needs longer to start than Serve waits by default.
        "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "60",
        "AWS_EC2_METADATA_DISABLED": "true",
        # With an endpoint, pyarrow does not ask AWS for the bucket's region.
        "AWS_ENDPOINT_URL": s3.meta.client.meta.endpoint_url,
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    gcs, port, cpus = free_port(), free_port(), getattr(request, "param", 2)
    # A short folder, because Ray's socket paths must fit in 107 bytes.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as state:
        command = f"ray start --head --num-cpus {cpus} --temp-dir {state} --port {gcs}"
        command += f" --dashboard-port {port} --ray-client-server-port {free_port()}"
        command += f" --block --dashboard-agent-listen-port {free_port()}"
        command += " --min-worker-port 0 --max-worker-port 0"
        with node(command.split(), environment, tmp_path / "head.log"):
            names = ("RAY_API_SERVER_ADDRESS", "RAY_DASHBOARD_ADDRESS")
            addresses = dict.fromkeys(names, f"http://127.0.0.1:{port}")
            yield environment | addresses | {"GCS": f"127.0.0.1:{gcs}"}


def test_the_manual_leads_from_labels_in_a_bucket_to_a_live_endpoint(head, s3, tmp_path):
    bucket = s3.create_bucket(Bucket="my-bucket")
    for number in range(60):
        label = ("clean", "crack")[number % 2]
        bucket.put_object(Key=f"labels/{label}/{number}.png", Body=cell(number % 2, seed=number))
    bucket.put_object(Key="recipe.yaml", Body=yaml.safe_dump(TINY | {"checkpoint_every": 15}))
    bucket.put_object(Key="survey/cell.png", Body=(new := cell(True, seed=99)))
    (tmp_path / "survey").mkdir()
    (tmp_path / "survey/cell.png").write_bytes(new)

    page = (ROOT / "docs/labels-to-endpoint.md").read_text()
    script = "\n".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    store = "s3://my-bucket"
    variables = {"STORE": store, "RECIPE": f"{store}/recipe.yaml", "PORT": str(free_port())}
    done = subprocess.run(
        ["bash", "-euc", script],
        env=head | variables,
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout

    stored = {each.key: each.get()["Body"].read() for each in bucket.objects.all()}
    assert any(key.startswith("runs/screen/checkpoints/") for key in stored)
    assert "report/report.html" in stored
    batch = json.loads(stored["report/findings.jsonl"])
    served = json.loads((tmp_path / "finding.json").read_text())
    assert served["label"] == "crack"
    assert batch["file"] == f"{store}/survey/cell.png"
    probabilities = pytest.approx(batch["probabilities"], abs=1e-4)
    assert served == batch | {"file": "cell.png", "probabilities": probabilities}
    secret = KEYS["aws_secret_access_key"]
    assert secret not in done.stdout
    assert not any(secret.encode() in data for data in stored.values())


@pytest.mark.nodes
@pytest.mark.parametrize("head", [0], indirect=True)
def test_every_job_runs_on_a_node_that_shares_no_files_with_its_driver(head, s3, tmp_path):
    bucket, store = s3.create_bucket(Bucket="my-bucket"), "s3://my-bucket"
    base = tiny.tiny_qwen(tmp_path / "base")
    tiny.tiny_card(simulate.taxonomy(el_only=True)).write(base)
    for file in base.iterdir():
        bucket.upload_file(str(file), f"base/{file.name}")
    small = yaml.safe_dump({"model": MODEL, "size": 64, "tile": 64, "steps": 4})
    bucket.put_object(Key="seg.yaml", Body=small)
    data, seg = f"--data {store}/data", f"--recipe {store}/seg.yaml"
    sft = f"{data} --from {store}/base steps=2 watch_images=0 val_images=2 vote_images=0"
    rl = f"{data} steps=1 prompts=2 max_tokens=6 val_prompts=2 val_images=2 precision=float32"
    results = {
        "data": ("simulate --el-only --count 64 --size 64", "dataset.json"),
        "seg": (f"train seg {data} {seg}", "model/pvdx.json"),
        "tune": (
            f"tune {data} {seg} --trials 2 search.workers.count=1 search.finalists=0",
            "best.yaml",
        ),
        "sft": (f"train sft {sft}", "model/pvdx.json"),
        "rsft": (f"train rsft {sft} workers.count=2", "checkpoints/00000002/rank1.json"),
        "rloo": (f"train rloo {rl} --from {store}/rsft", "model/pvdx.json"),
        "ppo": (f"train ppo {rl} --from {store}/rloo", "model/pvdx.json"),
        "scores": (f"evaluate {store}/ppo {store}/seg {data} --slow-images 1", "evaluation.html"),
    }
    jobs = [f"{job} --out {store}/{out}" for out, (job, _) in results.items()]
    jobs[1:1] = [f"rationales {store}/data", f"doctor --job seg {data} {seg} --out {store}/seg"]

    # All that the tests and the head write is in the temporary folder. This node gets an empty one.
    hide = f'mount -t tmpfs tmpfs {tempfile.gettempdir()} && mkdir -p "$HOME" && exec "$@"'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", hide, "sh", sys.executable]
    command += [ROOT / "tests/ray_jobs/worker_node.py", head["GCS"]]
    with node(command, head, tmp_path / "worker.log"):
        for job in jobs:
            words = f"ray job submit -- python -m ray_jobs {job}".split()
            done = subprocess.run(words, env=head, capture_output=True, text=True, timeout=600)
            assert done.returncode == 0, done.stdout + done.stderr

    stored = {each.key for each in bucket.objects.all()}
    assert {f"{out}/{file}" for out, (_, file) in results.items()} <= stored
    assert "data/rationales/train.jsonl" in stored
