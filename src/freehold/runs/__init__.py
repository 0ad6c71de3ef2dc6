"""The loop, and everything that starts, steers, watches or ends a run."""
