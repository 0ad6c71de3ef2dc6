"""The settings of the browser."""

from freehold.settings.values import Table


class BrowserSettings(Table):
    pass
