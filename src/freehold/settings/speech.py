"""The settings of speech."""

from freehold.settings.values import Table


class SpeechSettings(Table):
    pass
