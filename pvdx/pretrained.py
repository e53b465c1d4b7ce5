"""Where pretrained weights come from."""

from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError

from pvdx.errors import PvdxError

# Data only: no code and no pickle is fetched.
_FILES = ["*.json", "*.safetensors", "*.txt", "*.jinja"]


def pretrained(name: str) -> Path:
    """The local folder of a model, given a folder or a Hugging Face name. Cached comes first."""
    if Path(name).is_dir():
        return Path(name)
    for cached in (True, False):
        try:
            folder = Path(snapshot_download(name, allow_patterns=_FILES, local_files_only=cached))
        except (OSError, HFValidationError):
            continue
        if any(folder.glob("*.safetensors")):
            return folder
    raise PvdxError(
        f"{name} is neither a folder nor a cached model, and it could not be downloaded. "
        f"With network access, run `hf download {name}`; then copy the cache or give its folder."
    )
