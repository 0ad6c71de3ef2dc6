"""Reviewed facts about people and work."""
