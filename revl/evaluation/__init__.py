"""Scoring classifiers: accuracy, calibration, risk, robustness and concordance."""
