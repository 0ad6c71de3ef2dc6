"""What the previews of library files and of workspace files have in common."""

from functools import partial
from typing import Annotated

from fastapi import Query

from freehold.app import App
from freehold.errors import Forbidden
from freehold.labels import DataClass
from freehold.media.fees import Payer
from freehold.reader.extraction import Transcribe
from freehold.runs.decisions import Principal

Offset = Annotated[int, Query(ge=0, lt=1 << 53, description="A reply's `next_offset`")]


def transcriber(app: App, person: Principal, data_class: DataClass) -> Transcribe:
    """Return a function that transcribes a recording of this class at the caller's cost."""
    if person.scopes is not None and person.scopes.isdisjoint(("chats", "openai")):
        raise Forbidden("This key needs the scope chats to have a recording transcribed.")
    payer = Payer(person.account, app.settings.cloud)
    return partial(app.speech.text_of, payer, data_class)
