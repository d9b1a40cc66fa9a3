"""W&B: the tracker, its uploads, and the report."""

import os

os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # or even an offline run reports to Sentry
