"""OpenAI's routes for images."""

from freehold.server.requests import new_router

router = new_router("/v1/images", "openai")
