"""Serving from the command line: start the application, follow its models, and stop."""

import logging
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from ray import serve
from ray._private import worker
from ray.serve.schema import DeploymentStatusOverview

from pvdx.errors import PvdxError
from ray_jobs.capacity import Capacity
from ray_jobs.cluster import connect
from ray_jobs.console import say
from ray_jobs.recipe import Workers
from serve_apps.api.gate import is_loopback
from serve_apps.app import build, find_releases
from serve_apps.messages import Pin
from serve_apps.settings import KEY_VARIABLE, Settings

APPLICATION = "pvdx"

_WATCH_SECONDS = 3
_QUIET = {"log_level": "WARNING", "enable_access_log": False}


@contextmanager
def serving(settings: Settings, host: str = "127.0.0.1", port: int = 8000) -> Iterator[str]:
    """Yields the URL once every model answers. Port 0 takes a free one."""
    if not is_loopback(host) and not settings.api_key_digest:
        raise PvdxError(
            f"Serving on {host} would let the network in, so it needs an API key. "
            f"Set {KEY_VARIABLE} to a long random secret, or leave out --host."
        )
    build(settings)  # refuses what it can before Ray starts
    port = _free_port(host, port)
    with connect():
        logging.getLogger("ray.serve").setLevel(logging.WARNING)
        if serve.status().proxies:
            raise PvdxError(
                "Serve already runs on this cluster. Change what it serves with `serve deploy`, "
                "or end it with `serve shutdown`."
            )
        serve.start("HeadOnly", {"host": host, "port": port}, logging_config=_QUIET)
        try:
            roll_out(settings)
            yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        finally:
            # Serve's controller ends by killing itself, which Ray would print as a failure.
            worker._worker_logs_enabled = False
            serve.shutdown()  # running requests get half a minute to finish


def roll_out(settings: Settings) -> None:
    """Start the application, or replace the running one while it goes on answering."""
    application = build(settings)
    Capacity.of_cluster().require(_layout(settings))
    with suppress(RuntimeError):  # each deployment's own status says why
        serve.run(application, name=APPLICATION)
    # `run` also returns when a deployment merely starts to scale, its old replicas still in place.
    done: set[str] = set()
    while waiting := _deployments_other_than(done):
        for name, deployment in waiting.items():
            if deployment.status == "DEPLOY_FAILED":
                last_line = deployment.message.strip().splitlines()[-1]
                cause = last_line.removeprefix("pvdx.errors.PvdxError: ")
                raise PvdxError(f"The {name} deployment did not start: {cause}")
            if deployment.status == "HEALTHY":
                done.add(name)
        time.sleep(0.2)


def pinned(settings: Settings) -> list[Pin]:
    """The versions that the model folders hold now."""
    return [release.pin for release in find_releases(settings.models)]


def follow_models(settings: Settings, served: list[Pin]) -> NoReturn:
    """Roll out whenever a model folder, or the link that stands for it, holds a new version."""
    complaint = ""
    while True:
        time.sleep(_WATCH_SECONDS)
        try:
            if (found := pinned(settings)) != served:
                served = found
                say(f"Rolling out {', '.join(f'{p.deployment} {p.version}' for p in found)}.")
                roll_out(settings)
                say("Rolled out.")
            complaint = ""
        except (PvdxError, OSError) as error:
            if complaint != (complaint := str(error)):
                say(f"Not rolled out; the running replicas stay. {complaint}")


def _deployments_other_than(names: set[str]) -> dict[str, DeploymentStatusOverview]:
    deployments = serve.status().applications[APPLICATION].deployments
    return {name: status for name, status in deployments.items() if name not in names}


def _layout(settings: Settings) -> dict[str, Workers]:
    layout = {"pipeline": Workers(count=max(1, settings.pipeline.min), cpus=settings.pipeline.cpus)}
    for release in find_releases(settings.models):
        size = settings.replicas_of(release.card.kind)
        layout[release.deployment] = Workers(count=max(1, size.min), cpus=size.cpus, gpus=size.gpus)
    return layout


def _free_port(host: str, port: int) -> int:
    """Serve shares a port with another Serve without a word, and each would get half the calls."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise PvdxError(f"Cannot listen: {error.strerror}. Change --port or --host.") from None
