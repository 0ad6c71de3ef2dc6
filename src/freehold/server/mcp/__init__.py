"""Freehold as an MCP server, at `/mcp`."""
