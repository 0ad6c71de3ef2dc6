"""The APIs through which other programs use Freehold as their model. Start at `exchange.py`."""
