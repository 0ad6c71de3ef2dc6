"""People, their groups and their credentials."""
