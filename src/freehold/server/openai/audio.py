"""OpenAI's routes for speech."""

from freehold.server.requests import new_router

router = new_router("", "openai")
