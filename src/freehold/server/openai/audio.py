"""OpenAI's routes for speech."""

import asyncio
import base64
import itertools
import logging
import textwrap
from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

from fastapi import Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse, StreamingResponse
from pydantic import BaseModel, Field, ValidationError
from starlette.types import Send

from freehold.errors import FreeholdError, Invalid, describe
from freehold.media.fees import Payer
from freehold.media.speech.formats import FORMATS, Format
from freehold.media.speech.plain import plain_speech
from freehold.media.speech.sentences import pieces
from freehold.media.speech.transcript import Hints, Transcript
from freehold.server import sse, uploads
from freehold.server.api.speech import Source
from freehold.server.requests import Name, Starter, Text, TheApp, body_of, new_router
from freehold.settings.speech import Language

MAX_RECORDING_BYTES = 25 << 20
# OpenAI takes no more than this. Up to it, a WAV or FLAC file waits so as to state its length.
_SHORT_TEXT = 4096

router = new_router("/v1/audio", "openai")

log = logging.getLogger(__name__)


class _Sound(StreamingResponse):
    async def stream_response(self, send: Send) -> None:
        try:
            await super().stream_response(send)
        except FreeholdError as error:
            # The reply is left unfinished, so that no client takes a part for the whole.
            log.warning("Speech broke off: %s", error)


class VoiceId(BaseModel):
    id: Name


class SpeechRequest(Source):
    input: Text
    #: There is one model, whatever it is called.
    model: str = "default"
    voice: Name | VoiceId = "default"
    response_format: Format = "mp3"
    speed: Annotated[float, Field(ge=0.25, le=4)] = 1
    stream_format: Literal["audio", "sse"] = "audio"


class TranscriptionRequest(Source):
    model: str = "default"
    language: Language | None = None
    prompt: Annotated[str, Field(max_length=4000)] | None = None
    response_format: Literal["json", "text", "verbose_json", "srt", "vtt"] = "json"
    temperature: Annotated[float, Field(ge=0, le=1)] = 0
    stream: bool = False


@router.post("/speech", response_class=StreamingResponse)
async def speak(given: SpeechRequest, person: Starter, app: TheApp) -> StreamingResponse:
    """The input is read as Markdown, without its code and markup."""
    person.account.require("speech")
    mouth, kind = app.speech.synthesiser, given.response_format
    asked = given.voice if isinstance(given.voice, str) else given.voice.id
    voice = mouth.voice(person.account.preferences.voice, asked)
    data_class = await app.database.read(given.highest, app, person)
    sentences = pieces(await asyncio.to_thread(plain_speech, textwrap.dedent(given.input)))
    if (opening := await asyncio.to_thread(next, sentences, "")) == "":
        raise Invalid("input: there is nothing to say, once code and markup are left out.")
    held = kind in ("wav", "flac") and len(given.input) <= _SHORT_TEXT
    sentences = itertools.chain([opening], sentences)
    payer = Payer(person.account, app.settings.cloud)
    if mouth.remote and mouth.settings.dollars_per_unit:
        # A text that would pass a cap is refused whole, and not paid for and then cut off.
        spoken = await asyncio.to_thread(list, sentences)
        await app.database.read(mouth.remote.require_room, payer, sum(map(len, spoken)))
        sentences = itertools.chain(spoken)
    parts = mouth.speak(sentences, voice, data_class, payer, kind, speed=given.speed, held=held)
    # Until something is sent, a failure can still have its status.
    while not (first := await anext(parts, None)):
        if first is None:
            raise Invalid("input: the voice found nothing in it to say.")

    async def sound() -> AsyncIterator[bytes]:
        yield first
        async for part in parts:
            yield part

    headers = {"X-Accel-Buffering": "no"}
    if given.stream_format == "sse":
        return _Sound(_as_events(sound()), headers=headers, media_type="text/event-stream")
    return _Sound(sound(), headers=headers, media_type=FORMATS[kind].media_type)


async def _as_events(sound: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    async for part in sound:
        yield sse.frame({"type": "speech.audio.delta", "audio": base64.b64encode(part).decode()})
    yield sse.frame({"type": "speech.audio.done"})


@router.post(
    "/transcriptions", openapi_extra=uploads.documented(*TranscriptionRequest.model_fields)
)
async def transcribe(request: Request, person: Starter, app: TheApp) -> Response:
    person.account.require("speech")
    recording, fields, units = await _form_of(request)
    try:
        given = TranscriptionRequest.model_validate(fields)
    except ValidationError as error:
        raise Invalid(f"{describe(error.errors())}.") from error
    hints = Hints(
        **given.model_dump(include={"language", "prompt", "temperature"}),
        timed=given.response_format not in ("json", "text"),
        words=given.response_format == "verbose_json" and "word" in units,
    )
    data_class = await app.database.read(given.highest, app, person)
    payer = Payer(person.account, app.settings.cloud)
    heard = await app.speech.transcriber.transcribe(
        recording, hints, data_class, request.is_disconnected, payer
    )
    return _as_asked(heard, given)


async def _form_of(request: Request) -> tuple[bytes, dict[str, Any], list[Any]]:
    """The library's limit on an upload is far higher than a recording's."""
    body = await body_of(request, MAX_RECORDING_BYTES)

    async def again() -> dict[str, Any]:
        return {"type": "http.request", "body": body}

    async with uploads.received(Request(request.scope, again)) as (file, form):
        fields = {**request.query_params, **{name: value for name, value in form.items() if value}}
        return await file.read(), fields, form.getlist("timestamp_granularities[]")


def _as_asked(heard: Transcript, given: TranscriptionRequest) -> Response:
    if given.stream:
        delta = sse.frame({"type": "transcript.text.delta", "delta": heard.text})
        done = sse.frame({"type": "transcript.text.done", "text": heard.text})
        return Response(delta + done, media_type="text/event-stream")
    match given.response_format:
        case "json":
            return JSONResponse({"text": heard.text})
        case "text":
            return PlainTextResponse(f"{heard.text}\n")
        case "verbose_json":
            return JSONResponse({"task": "transcribe"} | heard.model_dump(exclude_none=True))
        case kind:
            media_type = "text/vtt" if kind == "vtt" else "text/plain"
            return Response(heard.subtitles(kind), media_type=media_type)
