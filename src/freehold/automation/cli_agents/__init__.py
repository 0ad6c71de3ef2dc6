"""Run a command-line agent, such as Claude Code or Codex, in the sandbox for a schedule."""
