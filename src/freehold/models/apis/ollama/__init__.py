"""Freehold as a client of Ollama's native API."""
