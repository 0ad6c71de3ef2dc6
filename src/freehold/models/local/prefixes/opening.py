"""The fixed start of a prompt, which is the same for everyone and can be read ahead of time."""

import hashlib
from dataclasses import dataclass, field

from freehold.models.apis.request import Request

#: In an opening's request, this marks the place where a person's own text would begin.
OWN_TEXT = "FREEHOLD_OWN_TEXT_BEGINS_HERE"


@dataclass(frozen=True)
class Opening:
    """The part of a prompt before `OWN_TEXT`. Two openings are equal if that part is the same.

    The engine's state for that part is shared between people, so it must hold nobody's own text.
    """

    request: Request = field(compare=False, repr=False)
    digest: str = field(init=False)

    def __post_init__(self) -> None:
        fixed, marker, _ = self.request.prompt.partition(OWN_TEXT.encode())
        if not marker:
            raise ValueError("The request of an opening must contain OWN_TEXT.")
        object.__setattr__(self, "digest", hashlib.sha256(fixed).hexdigest()[:32])


@dataclass(frozen=True)
class Thread:
    """The conversation that a request continues. Its cached prefix is kept under this key."""

    owner: str
    #: It is empty for a one-off request, which starts from the opening and leaves nothing behind.
    id: str
    #: Whether it is a chat, whose cached prefix may be kept on disk and is deleted with it.
    saved: bool
    #: The fixed start of its prompts. A thread with no cached prefix of its own starts from there.
    opening: Opening | None = field(default=None, compare=False)
