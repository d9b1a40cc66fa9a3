"""Environments: how a config names one, and the interfaces that sampling steps."""
