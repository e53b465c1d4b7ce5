import pytest

from tests.revl.tiny import tiny_qwen, tiny_smol


@pytest.fixture(scope="session")
def qwen(tmp_path_factory):
    return tiny_qwen(tmp_path_factory.mktemp("qwen"))


@pytest.fixture(scope="session", params=["qwen", "smol"])
def base(request, qwen, tmp_path_factory):
    """A random model of each family."""
    return qwen if request.param == "qwen" else tiny_smol(tmp_path_factory.mktemp("smol"))
