"""From sources to a leak-free dataset. `job.py` gives the order of the steps."""
