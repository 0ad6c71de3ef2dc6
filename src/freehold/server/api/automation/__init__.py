"""The routes for the inbox, schedules, alerts and outputs."""
