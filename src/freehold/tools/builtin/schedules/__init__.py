"""Tools for reminders, schedules and the work that they did."""
