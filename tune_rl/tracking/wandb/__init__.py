"""W&B: the tracker, its uploads, and the report."""
