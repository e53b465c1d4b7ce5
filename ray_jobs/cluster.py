"""Joining the cluster that a job was submitted to, or embedding one that stays on loopback."""

import logging
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from multiprocessing import resource_tracker
from pathlib import Path

import psutil
import ray

from pvdx.errors import PvdxError
from pvdx.process import worker_environment
from ray_jobs import ray_internals
from ray_jobs.capacity import Capacity
from ray_jobs.console import say

_EMBEDDED = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",  # not a URL: stops the "stats are off" ping too
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # else Ray finds its address by a route to 8.8.8.8
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
_SCRATCH = "PVDX_EMBEDDED_SCRATCH"
_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def connect(*, dashboard: bool = False) -> Iterator[None]:
    """Be connected to Ray: the cluster at RAY_ADDRESS, which `ray job submit` sets, or our own."""
    if ray.is_initialized():
        yield
    elif address := os.environ.get("RAY_ADDRESS"):
        # Otherwise Ray refuses a variable that the submitted job sets too, even to the same value.
        os.environ["RAY_OVERRIDE_JOB_RUNTIME_ENV"] = "1"
        try:
            ray.init(runtime_env={"env_vars": worker_environment()}, **_QUIET)
        except (ConnectionError, ValueError) as error:
            raise PvdxError(f"Cannot join RAY_ADDRESS={address}: {error}") from None
        try:
            yield
        finally:
            ray.shutdown()
    else:
        with _embedded(dashboard):
            yield


def is_embedded() -> bool:
    return _SCRATCH in os.environ


def rendezvous_file() -> str | None:
    """Where a new torch process group forms on the embedded cluster; None on any other.

    torch's usual TCP store listens on every interface and asks DNS for its peers' names.
    """
    return f"file://{os.environ[_SCRATCH]}/{uuid.uuid4().hex}" if is_embedded() else None


def default_recipe() -> str:
    """`gpu` where there is one, or where the cluster can scale up to one. Otherwise `cpu`."""
    if ray.is_initialized() or os.environ.get("RAY_ADDRESS"):
        with connect():
            capacity = Capacity.of_cluster()
        if capacity.autoscaling and capacity.ceiling is None and not capacity.has_gpus:
            say(
                "This cluster has no GPU now, and does not say whether it can add one, so the "
                "job uses CPUs. To ask for a GPU, give --recipe gpu or --gpus 1."
            )
        return "gpu" if capacity.has_gpus else "cpu"
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "" or not shutil.which("nvidia-smi"):
        return "cpu"
    listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False)
    return "gpu" if listed.stdout.startswith("GPU") else "cpu"


@contextmanager
def _embedded(dashboard: bool) -> Iterator[None]:
    # Python's own helper outlasts Ray, which may be started again, so it must not count as Ray's.
    resource_tracker.ensure_running()
    home, ours_before = Path.home(), set(psutil.Process().children(recursive=True))
    os.environ.update(_EMBEDDED | worker_environment())
    os.environ.setdefault("XDG_CACHE_HOME", str(home / ".cache"))
    if "RAY_AUTH_TOKEN_PATH" not in os.environ:  # else Ray would write a token into ~/.ray
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    ray_internals.stay_on_this_machine()
    with tempfile.TemporaryDirectory(prefix="pvdx-") as scratch:
        try:
            os.environ.update({_SCRATCH: scratch, "HOME": str(_stand_in(home, Path(scratch)))})
            try:
                with nullcontext() if dashboard else ray_internals.without_dashboard_services():
                    ray.init("local", include_dashboard=dashboard, **_QUIET)
            finally:
                os.environ["HOME"] = str(home)
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, signal.default_int_handler)
            yield
        finally:
            del os.environ[_SCRATCH]
            _shut_down(ours_before)


def _stand_in(home: Path, scratch: Path) -> Path:
    """The user's home, plus the file without which Ray asks cloud metadata addresses."""
    stand_in = scratch / "home"
    stand_in.mkdir()
    (stand_in / "ray_bootstrap_config.yaml").write_text("{}")
    for entry in home.glob("*"):
        with suppress(FileExistsError):
            (stand_in / entry.name).symlink_to(entry)
    return stand_in


def _shut_down(spared: set[psutil.Process]) -> None:
    """Workers outlive `ray.shutdown` by a moment, and a busy one for longer."""
    started = set(psutil.Process().children(recursive=True)) - spared
    try:
        ray.shutdown()
    finally:
        for process in started:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(started, timeout=1)
