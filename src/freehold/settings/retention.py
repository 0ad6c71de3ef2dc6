"""How long runs and files are kept."""

from freehold.settings.values import Table


class RetentionSettings(Table):
    pass
