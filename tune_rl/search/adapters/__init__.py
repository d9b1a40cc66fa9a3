"""Spaces, schedulers and strategies in the forms that Ray Tune takes."""
