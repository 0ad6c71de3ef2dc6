"""Ollama's API, under `/ollama`."""
