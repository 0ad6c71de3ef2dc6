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
from pydantic import BaseModel, Field
from starlette.types import Send

from freehold.errors import FreeholdError, Invalid
from freehold.media.fees import Payer
from freehold.media.speech.formats import FORMATS, Format
from freehold.media.speech.plain import plain_speech
from freehold.media.speech.sentences import pieces
from freehold.media.speech.transcript import Hints, Transcript
from freehold.server import sse, uploads
from freehold.server.api.speech import SpeechSource
from freehold.server.inputs import Name, Text, invalid_as_400
from freehold.server.requests import AppDep, RunStarter, body_of, new_router
from freehold.settings.speech import Language

MAX_RECORDING_BYTES = 25 << 20
# OpenAI's limit on the input. Up to it, WAV and FLAC are buffered so as to state their length.
_SHORT_TEXT = 4096

router = new_router("/v1/audio", "openai")

log = logging.getLogger(__name__)


class _AudioStream(StreamingResponse):
    async def stream_response(self, send: Send) -> None:
        try:
            await super().stream_response(send)
        except FreeholdError as error:
            # The reply is left unfinished, so that no client takes a part for the whole.
            log.warning("Speech broke off: %s", error)


class VoiceId(BaseModel):
    id: Name


class SpeechRequest(SpeechSource):
    input: Text
    #: There is only one speech model, so this name is ignored.
    model: str = "default"
    voice: Name | VoiceId = "default"
    response_format: Format = "mp3"
    speed: Annotated[float, Field(ge=0.25, le=4)] = 1
    stream_format: Literal["audio", "sse"] = "audio"


class TranscriptionRequest(SpeechSource):
    model: str = "default"
    language: Language | None = None
    prompt: Annotated[str, Field(max_length=4000)] | None = None
    response_format: Literal["json", "text", "verbose_json", "srt", "vtt"] = "json"
    temperature: Annotated[float, Field(ge=0, le=1)] = 0
    stream: bool = False


@router.post("/speech", response_class=StreamingResponse)
async def speak(given: SpeechRequest, person: RunStarter, app: AppDep) -> StreamingResponse:
    """Read Markdown aloud, leaving out its code and markup."""
    person.account.require("speech")
    synthesiser, kind = app.speech.synthesiser, given.response_format
    asked = given.voice if isinstance(given.voice, str) else given.voice.id
    voice = synthesiser.voice(person.account.preferences.voice, asked)
    data_class = await app.database.read(given.highest_class, app, person)
    sentences = pieces(await asyncio.to_thread(plain_speech, textwrap.dedent(given.input)))
    if (opening := await asyncio.to_thread(next, sentences, "")) == "":
        raise Invalid("input: there is nothing to say, once code and markup are left out.")
    held = kind in ("wav", "flac") and len(given.input) <= _SHORT_TEXT
    sentences = itertools.chain([opening], sentences)
    payer = Payer(person.account, app.settings.cloud)
    if (server := synthesiser.remote) and server.tariff.dollars_per_unit:
        # A text that would pass a cap is refused whole, and not paid for and then cut off.
        spoken = await asyncio.to_thread(list, sentences)
        await app.database.read(server.tariff.require_room, payer, sum(map(len, spoken)))
        sentences = itertools.chain(spoken)
    parts = synthesiser.speak(
        sentences, voice, data_class, payer, kind, speed=given.speed, held=held
    )
    # Wait for the first audio, so that an early failure still gets its HTTP status.
    while not (first := await anext(parts, None)):
        if first is None:
            raise Invalid("input: the voice found nothing in it to say.")

    async def sound() -> AsyncIterator[bytes]:
        yield first
        async for part in parts:
            yield part

    headers = {"X-Accel-Buffering": "no"}
    if given.stream_format == "sse":
        return _AudioStream(_as_events(sound()), headers=headers, media_type="text/event-stream")
    return _AudioStream(sound(), headers=headers, media_type=FORMATS[kind].media_type)


async def _as_events(sound: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    async for part in sound:
        yield sse.frame({"type": "speech.audio.delta", "audio": base64.b64encode(part).decode()})
    yield sse.frame({"type": "speech.audio.done"})


@router.post(
    "/transcriptions", openapi_extra=uploads.documented(*TranscriptionRequest.model_fields)
)
async def transcribe(request: Request, person: RunStarter, app: AppDep) -> Response:
    person.account.require("speech")
    recording, fields, units = await _read_form(request)
    with invalid_as_400():
        given = TranscriptionRequest.model_validate(fields)
    hints = Hints(
        **given.model_dump(include={"language", "prompt", "temperature"}),
        timed=given.response_format not in ("json", "text"),
        words=given.response_format == "verbose_json" and "word" in units,
    )
    data_class = await app.database.read(given.highest_class, app, person)
    payer = Payer(person.account, app.settings.cloud)
    transcript = await app.speech.transcriber.transcribe(
        recording, hints, data_class, request.is_disconnected, payer
    )
    return _transcript_response(transcript, given)


async def _read_form(request: Request) -> tuple[bytes, dict[str, Any], list[Any]]:
    """Return the recording, the form's fields and the timestamp units."""
    body = await body_of(request, MAX_RECORDING_BYTES)

    async def again() -> dict[str, Any]:
        return {"type": "http.request", "body": body}

    async with uploads.received(Request(request.scope, again)) as (file, form):
        fields = {**request.query_params, **{name: value for name, value in form.items() if value}}
        return await file.read(), fields, form.getlist("timestamp_granularities[]")


def _transcript_response(transcript: Transcript, given: TranscriptionRequest) -> Response:
    if given.stream:
        delta = sse.frame({"type": "transcript.text.delta", "delta": transcript.text})
        done = sse.frame({"type": "transcript.text.done", "text": transcript.text})
        return Response(delta + done, media_type="text/event-stream")
    match given.response_format:
        case "json":
            return JSONResponse({"text": transcript.text})
        case "text":
            return PlainTextResponse(f"{transcript.text}\n")
        case "verbose_json":
            return JSONResponse({"task": "transcribe"} | transcript.model_dump(exclude_none=True))
        case kind:
            media_type = "text/vtt" if kind == "vtt" else "text/plain"
            return Response(transcript.subtitles(kind), media_type=media_type)
