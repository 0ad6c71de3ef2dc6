"""Metrics, traces and logs."""

from freehold.settings.values import Table


class MonitoringSettings(Table):
    pass
