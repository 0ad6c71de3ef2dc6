"""The tool that drives the browser."""

from freehold.tools.tool import Tool

TOOLS: list[type[Tool]] = []
