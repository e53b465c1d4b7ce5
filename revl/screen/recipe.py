"""The settings of `pvdx train screen`."""

from pydantic import Field

from pvdx.data.balance import Balance
from pvdx.domain import Method
from pvdx.models.calibration import MISS_RATE
from pvdx.runs.checkpoints import Checkpointing

DEFAULT_BACKBONE = "facebook/dinov2-small"


class ScreenRecipe(Checkpointing):
    backbone: str | None = None
    """A timm or transformers model, by its Hugging Face name or folder. Unset: DINOv2-small."""
    size: int | None = Field(None, ge=32)
    """The input has the training images' shape and about this many pixels, squared."""
    enlarge: float = Field(2, ge=1)
    """Small images are enlarged by at most this."""
    square: bool = False
    """Make the input square, as a reasoning model's vision tower needs it."""
    shallow: bool = False
    """Leave out a CNN's last stage, or the last third of a transformer's layers."""
    trained_share: float | None = Field(None, ge=0, le=1)
    """The share of the backbone, from its end, that learns. Unset, the data's size decides."""
    frozen: tuple[str, ...] = ()
    """Layers, by name, that keep their pretrained weights."""
    clahe: bool = True
    mirror: bool | None = None
    """Also score each image flipped, which takes twice as long. Unset: small images only."""
    balance: Balance = Balance()
    drawn_cracks: float = Field(0.35, ge=0, le=1)
    """The share of clean EL cells that are shown with a simulated crack, and labelled so."""
    method: Method = "default"
    epochs: int = Field(10, ge=1)
    augmentations: int = Field(1, ge=0)
    """Altered versions of each image that a frozen backbone sees, beside the image itself."""
    cache_gb: float = Field(3, ge=0)
    """For each worker's cache of a frozen backbone's features."""
    steps: int | None = Field(None, ge=1)
    batch_size: int = Field(32, ge=2)
    lr: float | None = Field(None, gt=0)
    """Of the backbone's last layer. Unset, it follows the kind of backbone."""
    weight_decay: float = Field(0.05, ge=0)
    miss_rate: float = Field(MISS_RATE, gt=0, lt=1)
    """The share of defects that may pass as clean without review."""
    float16: bool = False
    """Store the weights in half the space."""
    checkpoint_every: int = Field(200, ge=1)
    loaders: int = Field(0, ge=0)
    """Processes that decode images for each worker."""
    seed: int = 0
