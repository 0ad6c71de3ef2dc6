"""The speech routes that the web app needs in addition to OpenAI's."""

import base64
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import asdict
from typing import Annotated

import sqlalchemy as sa
from fastapi import Query
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from freehold.app import App
from freehold.chats.narration import Sentence, Waiting, narrate
from freehold.errors import Forbidden, FreeholdError, TooMany, Unavailable
from freehold.labels import DataClass, higher
from freehold.media.fees import Payer
from freehold.media.speech.synthesiser import Synthesiser
from freehold.media.speech.transcriber import Transcriber
from freehold.runs import projects, status
from freehold.runs.decisions import Principal
from freehold.server import sse
from freehold.server.api.chats import labels_of_chat
from freehold.server.inputs import Id
from freehold.server.requests import AppDep, Caller, new_router

router = new_router("/api", "chats")

Reference = Annotated[str, Field(max_length=64, pattern=r"^[\w-]+$")]


class SpeechSource(BaseModel):
    """The chat or project of some speech. Their highest data class decides where it may be sent."""

    data_class: DataClass = "private"
    chat_id: Reference | None = None
    project_id: Reference | None = None

    def highest_class(self, tx: sa.Connection, app: App, person: Principal) -> DataClass:
        found, owner_id = self.data_class, person.account.id
        if self.chat_id:
            found = higher(found, labels_of_chat(tx, app, person, self.chat_id).data_class)
        if self.project_id:
            found = higher(found, projects.get(tx, owner_id, self.project_id).labels.data_class)
        return found


class SpeechOptions(BaseModel):
    voices: list[str]
    voice: str
    #: The voices whose first use downloads them.
    unfetched: list[str]
    max_minutes: float
    #: What the next dictation downloads first.
    download: str | None
    #: Why transcription and synthesis would be refused, if they would.
    cannot_hear: str | None
    cannot_speak: str | None


@router.get("/speech")
async def get_speech(
    source: Annotated[SpeechSource, Query()], person: Caller, app: AppDep
) -> SpeechOptions:
    """Return the voices and limits, and whether speech would be refused. Ask before recording."""
    person.account.require("speech")
    data_class = await app.database.read(source.highest_class, app, person)
    transcriber, synthesiser = app.speech.transcriber, app.speech.synthesiser
    payer = Payer(person.account, app.settings.cloud)
    return SpeechOptions(
        voices=synthesiser.settings.voices,
        voice=synthesiser.voice(person.account.preferences.voice),
        unfetched=list(filter(synthesiser.download, synthesiser.settings.voices)),
        max_minutes=transcriber.settings.max_minutes,
        download=transcriber.download,
        cannot_hear=await app.database.read(_refusal, transcriber, data_class, payer),
        cannot_speak=await app.database.read(_refusal, synthesiser, data_class, payer),
    )


def _refusal(
    tx: sa.Connection, direction: Transcriber | Synthesiser, data_class: DataClass, payer: Payer
) -> str | None:
    try:
        direction.require_ready(data_class)
        if direction.remote:
            direction.remote.tariff.require_room(tx, payer, 1)
    except (Forbidden, TooMany, Unavailable) as error:
        return str(error)
    return None


@router.get("/runs/{id}/speech", response_class=StreamingResponse)
async def read_aloud(
    id: Id, person: Caller, app: AppDep, after: Annotated[int, Query(ge=0)] = 0
) -> StreamingResponse:
    """Server-sent events: `sentence`, `waiting`, `download`, and last `end` or `failure`."""

    def class_of_run(tx: sa.Connection) -> DataClass:
        run = status.get_run(tx, person.account.id, id)
        source = SpeechSource(data_class=run.labels.data_class, chat_id=run.chat_id)
        return source.highest_class(tx, app, person)

    data_class = await app.database.read(class_of_run)
    person.account.require("speech")
    synthesiser = app.speech.synthesiser
    synthesiser.require_ready(data_class)
    voice = synthesiser.voice(person.account.preferences.voice)
    payer = Payer(person.account, app.settings.cloud)

    async def spoken(sentence: Sentence) -> bytes:
        # The class can rise while the run goes on.
        clip = await synthesiser.clip(
            sentence.text, voice, await app.database.read(class_of_run), payer
        )
        return sse.frame(asdict(sentence) | {"mp3": base64.b64encode(clip).decode()}, "sentence")

    async def frames() -> AsyncIterator[bytes]:
        if download := synthesiser.download(voice):
            yield sse.frame({"what": download}, "download")
        narration = narrate(app.database, app.live, person.account.id, id, after)
        try:
            async with aclosing(narration):
                async for part in narration:
                    if isinstance(part, Sentence):
                        yield await spoken(part)
                    elif isinstance(part, Waiting):
                        yield sse.frame(asdict(part), "waiting")
                    else:
                        yield sse.HEARTBEAT
            run = await app.database.read(status.get_run, person.account.id, id)
            if run.state == "failed":
                yield await spoken(Sentence("That failed. The reason is on the screen.", after))
            yield sse.frame({"state": run.state}, "end")
        except FreeholdError as error:
            yield sse.frame({"message": str(error)}, "failure")

    return sse.respond(frames())
