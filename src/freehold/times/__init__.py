"""When something is to happen: by cron or once, and how to read that from plain words."""
