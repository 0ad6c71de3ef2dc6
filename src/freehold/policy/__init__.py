"""Deterministic rulings on what a model proposes."""
