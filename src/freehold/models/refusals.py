"""What a server's errors mean, in each of the shapes that servers give them."""

import re
from typing import Any

from freehold.errors import ModelError
from freehold.ledger.events import Spent

_PASSING = (408, 409, 429, *range(500, 600))
_OVERFLOW = re.compile(
    r"exceed_context_size_error|context_length_exceeded|context (length|size|window)"
    r"|maximum allowed length|prompt is too long",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r"(?:'n_ctx': |context length (?:is|of) |context (?:length|size) \(|allowed length \()(\d{4,})"
)
_QUOTES_OUTPUT = re.compile("failed to parse|error parsing tool call", re.IGNORECASE)
_NO_IMAGES = re.compile(
    r"image input is not supported|not a multimodal model|does not support (image|vision)"
    r"|missing data required for image",
    re.IGNORECASE,
)


class Failed(ModelError):
    """The server is at fault, so another may do."""


class Passing(Failed):
    """The same request may well work in a moment."""

    retry_after: float = 0


class Rejected(ModelError):
    """The request itself is at fault."""


class Overflow(Rejected):
    """The prompt is larger than the window."""

    window: int | None = None


class Declined(Rejected):
    """The model would not answer. What it read and wrote is charged for all the same."""

    spent: Spent | None = None


class NoImages(Rejected):
    """The model cannot see images."""


def error_in(payload: Any) -> Any:
    """Find the error in a body or a chunk. SGLang's is flat; the others wrap theirs."""
    if not isinstance(payload, dict):
        return None
    return payload if payload.get("object") == "error" else payload.get("error")


def refusal(lead: str, error: Any, status: int) -> ModelError:
    said = error.get("message") or error if isinstance(error, dict) else error
    message, everything = f"{lead}: {str(said)[:1000]}", str(error)[:10_000]
    if _QUOTES_OUTPUT.search(everything):
        return Passing(message)  # The rest is the model's words, and says nothing of the server.
    # llama-server has sent overflows as 500 and in mid-stream, so the status is no guide.
    if _OVERFLOW.search(everything) and status != 429:
        overflow = Overflow(message)
        if stated := _WINDOW.search(everything):
            overflow.window = int(stated[1])
        return overflow
    if re.search(r"tokens'? is too large", everything):
        message += " (max_output sets that limit)"
    if _NO_IMAGES.search(everything):
        return NoImages(message)
    if status in _PASSING:
        return Passing(message)
    return Rejected(message) if status in (400, 413, 422) else Failed(message)
