"""Supervised fine-tuning, on labels alone (SFT) or on whole rationales (RSFT)."""
