"""Fetch a model by its name, into Ollama or from the hub."""
