"""Upkeep of workspaces that may be in any of several homes."""
