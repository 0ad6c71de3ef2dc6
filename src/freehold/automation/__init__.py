"""Unattended work: the inbox, schedules, alerts, and the notifications about them."""
