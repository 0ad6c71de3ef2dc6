"""The append-only, hash-chained events of every run."""
