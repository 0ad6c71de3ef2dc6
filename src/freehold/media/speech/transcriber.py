"""Speech to text."""

import asyncio
import base64
import itertools
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
from pydantic import ValidationError

from freehold.errors import Invalid, ModelError
from freehold.labels import DataClass
from freehold.ledger.events import Json
from freehold.media.fees import Payer
from freehold.media.gpus import Gpus
from freehold.media.speech.remote import SpeechServer
from freehold.media.speech.transcript import NO_SPEECH, Hints, Transcript
from freehold.media.speech.worker import SpeechProcess, require_installed
from freehold.settings.speech import TranscriptionSettings, WhisperSize
from freehold.vault import Vault

#: Each size's revision, and its download in MB.
_WHISPERS: dict[WhisperSize, tuple[str, int]] = {
    "tiny": ("169d4a4341b33bc18d8881c4b69c2e104e1cc0af", 151),
    "base": ("e37978b90ca9030d5170a5c07aadb050351a65bb", 290),
    "small": ("973afd24965f72e36ca33b3055d56a652f456b4d", 967),
}
# Few recordings are transcribed at once, because each is held in memory, decoded.
_AT_ONCE, _LONG_AT_ONCE = 4, 2
# Longer recordings have a queue of their own, so that they cannot hold up dictation.
_SHORT_SECONDS = 30

log = logging.getLogger(__name__)

Abandoned = Callable[[], Awaitable[bool]]


class Whisper:
    """One size of the embedded model."""

    def __init__(self, home: Path, size: WhisperSize) -> None:
        revision, megabytes = _WHISPERS[size]
        repository = f"openai/whisper-{size}"
        self.title = f"{repository} ({megabytes} MB)"
        self.folder = home / "models" / f"whisper-{size}-{revision[:8]}"
        self.orders = {"repository": repository, "revision": revision, "folder": str(self.folder)}


class Transcriber:
    def __init__(
        self, home: Path, settings: TranscriptionSettings, vault: Vault, gpus: Gpus
    ) -> None:
        self.settings = settings
        self.remote = SpeechServer("transcription", settings, vault, gpus) if settings.url else None
        self._whisper = Whisper(home, settings.whisper)
        self._worker = SpeechProcess(home, "whisper")
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._long_slots = asyncio.Semaphore(_LONG_AT_ONCE)
        self._numbers, self._jobs = itertools.count(), set[int]()

    @property
    def download(self) -> str | None:
        """What the next use has to download first, if anything."""
        return None if self.remote or self._whisper.folder.exists() else self._whisper.title

    def require_ready(self, data_class: DataClass) -> None:
        require_installed("av", "faster_whisper")
        if self.remote:
            self.remote.require_allowed(data_class)

    async def transcribe(
        self,
        recording: bytes,
        hints: Hints,
        data_class: DataClass,
        abandoned: Abandoned | None = None,
        payer: Payer | None = None,
    ) -> Transcript:
        self.require_ready(data_class)
        if not recording:
            raise Invalid("The recording is empty.")
        hints = hints.model_copy(update={"language": hints.language or self.settings.language})
        async with self._job(self._slots) as job:
            checked = await self._check(job, recording, hints)
            is_long_or_remote = self.remote or checked["duration"] > _SHORT_SECONDS
            transcript = None if is_long_or_remote else await self._run_whisper(job, abandoned)
        if not (transcript or self.remote):
            async with self._job(self._long_slots) as job:
                await self._check(job, recording, hints)
                transcript = await self._run_whisper(job, abandoned)
        if not transcript:
            transcript = await self._ask_server(recording, checked, hints, data_class, payer)
        if not any(map(str.isalnum, transcript.text)):
            raise Invalid(NO_SPEECH)
        return transcript.model_copy(
            update={"text": transcript.text.strip(), "duration": checked["duration"]}
        )

    @property
    def is_busy(self) -> bool:
        return bool(self._jobs) or self._worker.is_busy

    async def close(self) -> None:
        await self._worker.close()

    @asynccontextmanager
    async def _job(self, slots: asyncio.Semaphore) -> AsyncIterator[int]:
        async with slots:
            self._jobs.add(job := next(self._numbers))
            try:
                yield job
            finally:
                self._jobs.discard(job)

    async def _step(self, job: int, **more: object) -> Json:
        # The set is passed uncopied, as other jobs come and go while this request waits.
        return await self._worker.ask(job=job, wanted=self._jobs, **more)

    async def _check(self, job: int, recording: bytes, hints: Hints) -> Json:
        """Refuse a recording without speech, for which any model would make words up."""
        return await self._step(
            job,
            recording=base64.b64encode(recording).decode(),
            max_seconds=self.settings.max_minutes * 60,
            hints=hints.model_dump(),
            model=self._whisper.orders,
        )

    async def _run_whisper(self, job: int, abandoned: Abandoned | None) -> Transcript:
        if self.download:
            log.info("Downloading %s from the model hub, for dictation.", self.download)
        language, segments, words = (await self._step(job))["language"], [], []
        while step := await self._step(job):
            if abandoned and await abandoned():
                raise Invalid("The request ended early.")
            segments.append(step["segment"])
            words += step["words"]
        text = "".join(segment["text"] for segment in segments)
        return Transcript(text=text, language=language, segments=segments, words=words or None)

    async def _ask_server(
        self,
        recording: bytes,
        checked: Json,
        hints: Hints,
        data_class: DataClass,
        payer: Payer | None,
    ) -> Transcript:
        assert self.remote
        form, suffix, seconds = aiohttp.FormData(), checked["suffix"], checked["duration"]
        # Servers go by the suffix, and a client's own may be missing or wrong.
        media_type = f"audio/{'mpeg' if suffix == 'mp3' else suffix}"
        form.add_field("file", recording, filename=f"recording.{suffix}", content_type=media_type)
        for name, value in (
            ("model", self.settings.model),
            ("response_format", "verbose_json" if hints.timed else "json"),
            ("language", hints.language),
            ("prompt", hints.prompt),
            ("temperature", hints.temperature),
            *(("timestamp_granularities[]", unit) for unit in ("segment", "word") if hints.words),
        ):
            if value:
                form.add_field(name, str(value))
        reply = await self.remote.post(
            "/audio/transcriptions", data_class, payer, seconds, data=form
        )
        try:
            return Transcript.model_validate_json(reply)
        except ValidationError as error:
            raise ModelError("The transcription server's answer is not a transcript.") from error
