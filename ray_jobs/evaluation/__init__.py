"""Scoring trained models on held-out data."""
