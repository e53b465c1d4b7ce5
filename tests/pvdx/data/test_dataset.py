import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from pvdx.data.dataset import Dataset
from pvdx.errors import PvdxError

FORMAT_1 = Path(__file__).with_name("format_1")


def test_a_dataset_of_the_first_format_still_opens():
    dataset = Dataset.open(FORMAT_1)

    [cracked] = dataset.samples("train")
    assert dataset.info.classes == {"clean": 1, "crack": 1}
    assert dataset.splits_by_id() == {"a": "train", "b": "test"}
    np.testing.assert_array_equal(cracked.capture()["ir"], np.arange(16).reshape(4, 4))
    np.testing.assert_array_equal(cracked.annotations[0].rle.decode(), np.eye(4))


def test_a_newer_or_unfinished_dataset_is_refused(tmp_path):
    info = shutil.copytree(FORMAT_1, tmp_path / "copy") / "dataset.json"
    info.write_text(json.dumps(json.loads(info.read_text()) | {"format_version": 99}))
    with pytest.raises(PvdxError, match="format version 99"):
        Dataset.open(info.parent)
    info.unlink()
    with pytest.raises(PvdxError, match="not a finished dataset"):
        Dataset.open(info.parent)
