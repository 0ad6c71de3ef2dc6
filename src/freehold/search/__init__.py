"""Hybrid search over passages, and the small models that it needs."""
