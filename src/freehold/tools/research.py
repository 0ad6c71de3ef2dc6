"""Tools that search the web and read it."""

from freehold.tools.tool import Tool

TOOLS: list[type[Tool]] = []
