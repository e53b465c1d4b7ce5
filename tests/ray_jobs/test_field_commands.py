import subprocess
import sys

import cv2
import numpy as np

from tests.pvdx.field.modules import module
from tests.seg.registration.scenes import farm

CURVE = "U;I\n" + "".join(f"{v};{8 - 8 * (v / 40) ** 12:.4f}\n" for v in range(41)).replace(
    ".", ","
)


def test_cells_of_a_dim_16_bit_tiff_are_cut_and_drawn(pvdx, tmp_path):
    truth = module(3, 4).seen(roll=8).exposed()
    file, overlay = tmp_path / "m.tif", tmp_path / "grid.png"
    cv2.imwrite(str(file), truth.pixels.astype(np.uint16) * 2 + 300)
    words = "cells", file, "--out", tmp_path / "cut", "--overlay", overlay, "--json"
    result = pvdx(*words).json
    last = result["cells"][-1]
    assert (result["rows"], result["columns"], last["row"], last["column"]) == (3, 4, 2, 3)
    assert np.abs(last["corners"] - truth.corners[-1, -1]).max() < 4
    assert len(list((tmp_path / "cut").glob("m_r?c?.png"))) == 12
    drawn = overlay.read_bytes()
    assert "already exists" in pvdx(*words).stderr
    assert overlay.read_bytes() == drawn


def test_register_reports_a_failure_as_a_result(pvdx, tmp_path):
    files = [tmp_path / name for name in ("v.png", "t.png", "blank.png")]
    for file, pixels in zip(files, [*farm(0), np.zeros((50, 50), np.uint8)], strict=True):
        cv2.imwrite(str(file), pixels)
    found = pvdx("register", *files[:2], "--json", "--overlay", tmp_path / "o.jpg").json
    assert found["status"] == "ok"
    assert np.allclose(found["homography"], np.eye(3), atol=0.8)
    failed = pvdx("register", files[0], files[2], "--json")
    assert failed.json["status"] == "failed"


def test_iv_corrects_when_told_the_conditions(pvdx, tmp_path):
    (tmp_path / "iv.csv").write_text(CURVE)
    words = "iv", tmp_path / "iv.csv", "--irradiance", 500, "--temperature", 25
    result = pvdx(*words, "--json").json
    assert (round(result["isc"], 3), result["voc"], round(result["stc"]["isc"], 3)) == (8, 40, 16)
    assert "At STC    Isc 16 A" in pvdx(*words).stdout


def test_the_commands_load_nothing_heavy(tmp_path):
    (tmp_path / "iv.csv").write_text(CURVE)
    cv2.imwrite(str(tmp_path / "m.png"), module(3, 4).seen().pixels)
    script = """
import sys
from ray_jobs.cli import app
for words in ("iv iv.csv", "cells m.png", "register m.png m.png"):
    assert not app(words.split(), standalone_mode=False)
sys.exit(" ".join({"ray", "torch", "pandas", "scipy"} & set(sys.modules)) or 0)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
