"""Durable originals: their records, and the stores that hold their bytes."""
