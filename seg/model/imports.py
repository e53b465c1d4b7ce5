"""Importing MMDetection without the large packages that it would take along."""

import importlib
import sys
import threading
import warnings
from importlib.abc import MetaPathFinder

from seg.model.mmcv_internals import provide_operators

_UNUSED = ("deepspeed", "transformers")


class _Hidden(MetaPathFinder):
    """From one thread only: another may be loading the reasoning model."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in _UNUSED and threading.get_ident() == self._thread:
            raise ModuleNotFoundError(name)


def import_mmdet() -> None:
    """DeepSpeed and Transformers would double the time, and the first writes to stdout."""
    provide_operators()
    # Its docstrings have invalid escapes, of which Python warns if nothing was compiled at install.
    warnings.filterwarnings("ignore", category=SyntaxWarning, module=r".*mmdet")
    sys.meta_path = [hidden := _Hidden(), *sys.meta_path]
    try:
        importlib.import_module("mmdet.models")
    finally:
        # A new list, since another thread may be part of the way through the old one.
        sys.meta_path = [finder for finder in sys.meta_path if finder is not hidden]
