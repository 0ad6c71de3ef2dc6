"""Export or erase all of one's own data."""

from freehold.server.requests import new_router

router = new_router("/api", "credentials")
