"""Two-phase reasoning enhancement (2PRE): RLOO on text, then PPO on images."""
