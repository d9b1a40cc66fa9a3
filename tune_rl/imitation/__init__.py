"""Teaches any policy to act like a user's controller, or like its logs."""
