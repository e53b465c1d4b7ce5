"""From image files to findings."""
