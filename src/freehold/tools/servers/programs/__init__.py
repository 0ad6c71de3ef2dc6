"""Tool servers that are programs: installing them, and what they get in the sandbox."""
