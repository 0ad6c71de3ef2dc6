"""The embedded engine's cached prefixes: in its slot, in memory, and on disk."""
