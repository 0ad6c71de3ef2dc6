"""The settings in force: `freehold.toml`, with the entries that are stored in the database."""
