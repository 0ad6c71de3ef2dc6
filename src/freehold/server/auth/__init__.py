"""Signing in, and API keys."""
