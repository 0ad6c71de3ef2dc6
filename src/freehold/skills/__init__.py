"""Procedures to reuse, in the Agent Skills format."""
