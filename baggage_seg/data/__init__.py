"""Find and check cases, plan for them, store them, and queue them for training."""
