"""The tool that makes and edits images."""

from freehold.tools.tool import Tool

TOOLS: list[type[Tool]] = []
