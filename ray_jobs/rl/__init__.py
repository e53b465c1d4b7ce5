"""The roles of reinforcement learning as groups of Ray actors."""
