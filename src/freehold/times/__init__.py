"""Times for schedules, either by cron or once, and how to parse them from plain words."""
