"""Where web searches go."""

from freehold.server.requests import new_router

router = new_router("/api/admin/research", "admin")
