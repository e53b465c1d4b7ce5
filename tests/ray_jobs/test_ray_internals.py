"""These fail when an upgrade of Ray moves or changes something private that the jobs use.

test_launch.py covers `torch_config` and `is_lost_worker`, by training and killing a worker.
"""

import inspect
import socket
import subprocess
import sys

import psutil
import ray
from ray._private import worker

from ray_jobs import ray_internals


def test_the_embedded_cluster_runs_no_dashboard_or_monitor(cluster):
    commands = [" ".join(each.cmdline()) for each in psutil.Process().children()]
    assert any("gcs_server" in command for command in commands)
    assert not any("monitor.py" in each or "dashboard.py" in each for each in commands)
    assert ray_internals.dashboard_address() is None
    assert not ray_internals.is_autoscaling()


def test_a_free_address_is_this_nodes_own_and_can_be_bound(cluster):
    host, _, port = ray_internals.free_address().partition(":")
    assert host == ray.util.get_node_ip_address() == "127.0.0.1"
    socket.create_server((host, int(port))).close()


def test_the_switches_that_we_set_are_still_read():
    assert "_worker_logs_enabled" in inspect.getsource(worker.print_worker_logs)
    read = "from ray._private import ray_constants as c; c.ENABLE_RAY_CLUSTER, c.RAY_ENABLE_UV_RUN_RUNTIME_ENV"  # noqa: E501
    subprocess.run([sys.executable, "-c", read], check=True)


def test_stopping_ray_spares_pythons_own_helper_process():
    script = """
from multiprocessing import resource_tracker
from ray_jobs.cluster import _embedded
with _embedded(dashboard=False):
    resource_tracker.ensure_running()
resource_tracker.ensure_running()
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "died unexpectedly" not in done.stderr
