"""Work that starts at a time."""
