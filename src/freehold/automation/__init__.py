"""Unattended work: the inbox, schedules, alerts, and word of them to their owners."""
