"""Decides when and where each run gets a worker."""
