"""With no key. The addresses here exist only in the ASGI scope: no socket is opened."""

import pytest
from starlette.responses import Response
from starlette.testclient import TestClient

from serve_apps.api.gate import Gate
from serve_apps.api.metrics import Metrics
from serve_apps.settings import Limits


@pytest.mark.parametrize(
    ("listening_on", "host", "status"),
    [
        ("127.0.0.1", "127.0.0.1:8000", 200),
        ("127.0.0.1", "localhost", 200),
        ("127.0.0.1", "[::1]:8000", 200),
        ("127.0.0.1", "rebound.example", 403),
        ("127.0.0.1", "[", 403),
        ("192.0.2.1", "localhost", 403),
    ],
)
def test_only_loopback_is_served(listening_on, host, status):
    client = TestClient(Gate(Response(), None, Limits(), Metrics()), f"http://{listening_on}")
    assert client.get("/v1/models", headers={"Host": host}).status_code == status
