"""Tool servers that ship with Freehold, one for each kind of service."""
