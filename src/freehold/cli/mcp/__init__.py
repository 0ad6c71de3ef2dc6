"""`freehold mcp`, which adds, lists and removes MCP servers."""
