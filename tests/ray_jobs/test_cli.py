import subprocess
import sys

import pytest

from ray_jobs.cli import app


def test_help_loads_nothing_heavy():
    script = (
        "import sys; from ray_jobs.cli import app; app(['--help'], standalone_mode=False);"
        "print('loaded', {'ray', 'torch', 'cv2', 'pyarrow'} & set(sys.modules))"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "inspect" in printed
    assert printed.endswith("loaded set()\n")


@pytest.mark.parametrize("command", [c.callback.__name__ for c in app.registered_commands])
def test_every_command_explains_itself(pvdx, command):
    outcome = pvdx(command, "--help")
    assert outcome.code == 0
    assert f"{command} " in outcome.stdout


def test_a_missing_dataset_is_one_line_on_stderr(pvdx, tmp_path):
    outcome = pvdx("train", "screen", "--data", tmp_path, "--out", tmp_path / "run", "--json")
    assert (outcome.code, outcome.stdout) == (1, "")
    assert outcome.stderr.count("\n") == 1
    assert f"{tmp_path} is not a finished dataset" in outcome.stderr


def test_an_opencv_that_cannot_load_is_explained(tmp_path):
    (tmp_path / "cv2.py").write_text("raise ImportError('libGL.so.1: no such file', name='cv2')")
    command = [sys.executable, "-m", "ray_jobs", "cells", "module.png"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "libGL.so.1" in done.stderr
    assert "opencv-python-headless" in done.stderr
