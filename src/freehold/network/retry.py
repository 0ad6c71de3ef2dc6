"""Read how long a server asks its clients to wait."""

from collections.abc import Mapping
from contextlib import suppress

_MAX_SECONDS = 60


def retry_after(headers: Mapping[str, str]) -> float:
    """Return the seconds for which a server asks to be left alone, up to a minute."""
    with suppress(ValueError):
        seconds = float(headers.get("Retry-After-Ms", 0)) / 1000
        return max(0, min(seconds or float(headers.get("Retry-After", 0)), _MAX_SECONDS))
    return 0
