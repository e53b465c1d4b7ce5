"""Labelled images: their sources, splits, storage and loading."""
