"""The folder of a training job: its recipe, checkpoints, metrics and model."""
