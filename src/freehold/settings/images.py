"""The settings of image servers."""

from freehold.settings.values import Table


class ImageSettings(Table):
    pass
