"""Stepping environments with policies, for training and for evaluation."""
