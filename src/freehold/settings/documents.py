"""The settings of the document toolchain, and brand packs."""

from freehold.settings.values import Table


class DocumentSettings(Table):
    pass
