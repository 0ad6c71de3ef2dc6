"""The owner's hands on their own browser."""

from freehold.server.requests import new_router

router = new_router("/api/browser", "browser")
