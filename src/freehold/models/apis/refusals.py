"""What a server's errors mean, in each of the shapes that servers give them."""

import re
from typing import Any, TypeGuard

from freehold.errors import ModelError
from freehold.ledger.events import Spent

#: With these statuses a server, or its proxy, turns any request away for the time being.
_TEMPORARY_REFUSALS = (408, 409, 429, 503, 521, 522, 523, 529)
#: These statuses say that a server will never take such a request.
_UNSUPPORTED = (501, 505)
#: OpenAI answers 429 when an account has no credit, or a request exceeds its tokens for a minute.
#: llama-server answers 500 when a template fails.
_PERMANENT = re.compile(
    r"insufficient_quota|request too large|jinja|chat.template|CallExpression", re.IGNORECASE
)
_OVERFLOW = re.compile(
    r"exceed_context_size_error|context_length_exceeded|context (length|size|window)"
    r"|maximum allowed length|prompt is too long|>= n_ctx|maximum number of tokens allowed",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r"(?:'n_ctx': |>= n_ctx:? \(?|context length (?:is|of|of only) |context (?:length|size) \("
    r"|allowed length \(|tokens allowed \(?)(\d{4,})"
)
_QUOTES_OUTPUT = re.compile("failed to parse|error parsing tool call", re.IGNORECASE)
_NO_IMAGES = re.compile(
    r"image input is not supported|not a multimodal model|does not support (image|vision)"
    r"|missing data required for image",
    re.IGNORECASE,
)


class Failed(ModelError):
    """The server is at fault, so another model may be tried."""


class TransientError(Failed):
    """The server is away, busy or still loading, so the same request may well work later."""

    retry_after: float = 0


class UnparsableReply(TransientError):
    """The server could not parse what its model wrote. A retry may work, with no need to wait."""


class BrokeOff(TransientError):
    """The server took the request and then failed. The request itself may be the cause."""


class Stalled(BrokeOff):
    """The server sent nothing until the timeout. After such a wait there is no quick retry."""


class NotReady(TransientError):
    """Freehold's own engine cannot get its weights or start, for a reason that may pass."""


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


def free(error: ModelError) -> ModelError:
    """Note on an error that its request cost nothing, and return the error."""
    error.was_free = True
    return error


def is_outage(error: Exception) -> TypeGuard[TransientError]:
    return isinstance(error, TransientError) and not isinstance(error, UnparsableReply)


def error_in(payload: Any) -> Any:
    """Find the error in a body or a chunk. SGLang's is flat; Gemini's is in a list."""
    if isinstance(payload, list) and len(payload) == 1:
        [payload] = payload
    if not isinstance(payload, dict):
        return None
    return payload if payload.get("object") == "error" else payload.get("error")


def refusal(lead: str, error: Any, status: int) -> ModelError:
    """Classify a server's error. `lead` begins the message, as in "answered 500"."""
    detail = (error.get("message") or error) if isinstance(error, dict) else error
    match error:
        case {"metadata": {"raw": cause}}:  # OpenRouter's own message only says that there was one.
            detail = f"{detail}: {cause}"
    message, everything = f"{lead}: {str(detail)[:1000]}", str(error)[:10_000]
    if _QUOTES_OUTPUT.search(everything):
        # The rest is the model's words, and says nothing of the server.
        return UnparsableReply(message)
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
    if _PERMANENT.search(everything) and status in (429, 500):
        return Failed(message)
    if status in _TEMPORARY_REFUSALS:
        return TransientError(message)
    if status >= 500 and status not in _UNSUPPORTED:
        return BrokeOff(message)
    return Rejected(message) if status in (400, 413, 422) else Failed(message)
