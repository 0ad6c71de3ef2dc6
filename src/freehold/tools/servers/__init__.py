"""Tool servers: MCP, OpenAPI, declared HTTP requests, and installed packages."""
