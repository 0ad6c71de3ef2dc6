"""The tools that ship with Freehold."""
