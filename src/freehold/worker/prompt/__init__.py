"""Prepares the prompt for an agent's next request."""
