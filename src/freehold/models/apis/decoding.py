"""Decode JSON from a model or a server, which may have written something else."""

from typing import Any

import orjson


def json_or_none(text: str | bytes) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
