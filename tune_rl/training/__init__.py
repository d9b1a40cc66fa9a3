"""The Trainable, and the runs that it holds."""
