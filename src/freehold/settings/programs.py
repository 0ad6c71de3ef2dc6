"""The settings of command-line agents."""

from freehold.settings.values import Table


class ProgramSettings(Table):
    #: The cloud model whose address, key, price and grants it uses.
    model: str
