import pytest
from huggingface_hub import constants

from pvdx.errors import PvdxError
from pvdx.pretrained import pretrained


def test_offline_a_cached_model_is_found_and_a_missing_one_is_named(monkeypatch):
    cached = pretrained("timm/resnet18.a1_in1k")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert pretrained("timm/resnet18.a1_in1k") == cached
    with pytest.raises(PvdxError, match="hf download timm/not-cached"):
        pretrained("timm/not-cached")
