"""Tools that make and render documents."""

from freehold.tools.tool import Tool

TOOLS: list[type[Tool]] = []
