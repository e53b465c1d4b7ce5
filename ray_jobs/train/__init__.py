"""Training jobs. Each module has a `Recipe` and a `train` function."""
