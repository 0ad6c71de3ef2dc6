"""The gateway, and the tools behind it."""
