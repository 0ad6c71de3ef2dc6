"""Child processes and downloads."""
