"""Who may come in, and how many: decided from the headers, before any upload is read."""

import hmac
import ipaddress
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from serve_apps.api.metrics import Metrics
from serve_apps.settings import KEY_VARIABLE, Limits, key_digest

RETRY_SOON = {"Retry-After": "1"}
_PRIVATE = ("/v1/", "/metrics")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _names_loopback(host_header: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False


@dataclass
class Gate:
    app: ASGIApp
    digest: str | None
    limits: Limits
    metrics: Metrics
    admitted: int = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        began, status = time.perf_counter(), 499  # the code that logs give a client that hung up

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            self._authorise(scope)
            serve = self._admit if scope["method"] == "POST" else self.app
            await serve(scope, receive, noting_status)
        except HTTPException as refusal:
            answer = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            await answer(scope, receive, noting_status)
        except Exception:
            status = 500
            raise
        finally:
            route = scope["route"].path if "route" in scope else "none"
            self.metrics.latency.labels(route, status).observe(time.perf_counter() - began)

    def _authorise(self, scope: Scope) -> None:
        headers = Headers(scope=scope)
        if self.digest is None:
            # A config file can bind any address, and any web site can point its name at loopback.
            if not (is_loopback(scope["server"][0]) and _names_loopback(headers.get("host", ""))):
                raise HTTPException(
                    403, f"Without an API key only localhost is served. Set {KEY_VARIABLE}."
                )
        elif scope["path"].removeprefix(scope.get("root_path", "")).startswith(_PRIVATE):
            scheme, _, bearer = headers.get("authorization", "").partition(" ")
            key = bearer if scheme.lower() == "bearer" else headers.get("x-api-key", "")
            if not hmac.compare_digest(key_digest(key.strip().encode("latin-1")), self.digest):
                raise HTTPException(
                    401,
                    "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`.",
                    {"WWW-Authenticate": "Bearer"},
                )

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._weigh(int(Headers(scope=scope).get("content-length", 0)))
        if self.admitted >= self.limits.requests:
            raise HTTPException(
                503,
                f"The queue is full, at {self.limits.requests} requests. Try again.",
                RETRY_SOON,
            )
        received = 0

        async def weighing() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            self._weigh(received)
            return message

        self.admitted += 1
        try:
            with self.metrics.queue.track_inprogress():
                await self.app(scope, weighing, send)
        finally:
            self.admitted -= 1

    def _weigh(self, size: int) -> None:
        if size > self.limits.megabytes * 1_000_000:
            raise HTTPException(
                413,
                f"The request is larger than the limit of {self.limits.megabytes} MB. "
                "Send fewer or smaller images.",
            )
