"""Alerts, and the runs that investigate them."""
