"""Keeps an installation going for years: backups, moving, retention, and people's own data."""
