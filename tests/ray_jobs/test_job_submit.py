"""The commands of docs/labels-to-endpoint.md, on a real head node with real object storage."""

import json
import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import boto3
import psutil
import pytest
import yaml
from moto.server import ThreadedMotoServer

from benchmarks.load import wait_until
from ray_jobs.cluster import _EMBEDDED
from tests.revl.test_screen import TINY
from tests.serve_apps.conftest import cell

ROOT = Path(__file__).parents[2]
KEYS = {"aws_access_key_id": "testing", "aws_secret_access_key": secrets.token_hex(20)}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
def s3():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    yield boto3.resource("s3", endpoint_url=endpoint, region_name="us-east-1", **KEYS)
    server.stop()


@pytest.fixture
def head(s3, tmp_path):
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
        "AWS_EC2_METADATA_DISABLED": "true",
        # With an endpoint, pyarrow does not ask AWS for the bucket's region.
        "AWS_ENDPOINT_URL": s3.meta.client.meta.endpoint_url,
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    port, log = free_port(), tmp_path / "head.log"
    # A short folder, because Ray's socket paths must fit in 107 bytes.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as state, log.open("w") as output:
        command = f"ray start --head --block --num-cpus 2 --temp-dir {state} --port {free_port()}"
        command += f" --dashboard-port {port} --dashboard-agent-listen-port {free_port()}"
        command += (
            f" --ray-client-server-port {free_port()} --min-worker-port 0 --max-worker-port 0"
        )
        process = psutil.Popen(
            command.split(),
            env=environment | {"PYTHONUNBUFFERED": "1"},
            cwd=home,
            stdout=output,
            stderr=output,
        )
        try:
            wait_until(lambda: "runtime started" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            names = ("RAY_API_SERVER_ADDRESS", "RAY_DASHBOARD_ADDRESS")
            yield environment | dict.fromkeys(names, f"http://127.0.0.1:{port}")
        finally:
            for each in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            process.wait()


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
