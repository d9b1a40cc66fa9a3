"""Compiled numerics, one kernel for each mathematical step."""
