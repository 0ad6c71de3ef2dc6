"""Keeping an installation for years: backups, moving, retention, and each person's own data."""
