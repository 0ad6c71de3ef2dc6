"""Adding MCP servers from the JSON that their READMEs give."""
