"""Freehold beside Open WebUI and LiteLLM."""
