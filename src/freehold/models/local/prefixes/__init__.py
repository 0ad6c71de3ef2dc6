"""Cached prefixes of the engines that Freehold starts: in a slot, in memory, and on disk."""
