"""The command-line agent lane."""
