"""Joins the head at the given address. `ray start` would ask the network for this node's own."""

import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams

ports = dict.fromkeys(("min_worker_port", "max_worker_port", "dashboard_agent_listen_port"), 0)
settings = RayParams(gcs_address=sys.argv[1], node_ip_address="127.0.0.1", num_cpus=2, **ports)
node = Node(settings, head=False)
print("Ray runtime started.")
signal.pause()
