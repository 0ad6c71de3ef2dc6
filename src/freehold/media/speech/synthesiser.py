"""Text to speech."""

import asyncio
import base64
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from functools import partial
from importlib import import_module
from pathlib import Path

from freehold.errors import Invalid, ModelError, TooLarge
from freehold.labels import DataClass
from freehold.media.fees import Payer
from freehold.media.gpus import Gpus
from freehold.media.speech.formats import RATE, Format
from freehold.media.speech.remote import SpeechServer
from freehold.media.speech.sentences import halves
from freehold.media.speech.worker import SpeechProcess, require_installed
from freehold.settings.speech import SynthesisSettings
from freehold.vault import Vault

# These are OpenAI's voices, which are all that many clients can ask for.
_STANDARD_NAMES = (
    *("default", "alloy", "ash", "ballad", "cedar", "coral", "echo", "fable", "marin"),
    *("nova", "onyx", "sage", "shimmer", "verse"),
)
_MAX_PIECE_SECONDS = 600

log = logging.getLogger(__name__)


def folder_of(home: Path, voice: str) -> Path:
    return home / "models" / f"piper-{voice}"


class Synthesiser:
    def __init__(self, home: Path, settings: SynthesisSettings, vault: Vault, gpus: Gpus) -> None:
        self.settings = settings
        self.remote = SpeechServer("synthesis", settings, vault, gpus) if settings.url else None
        self._home, self._worker = home, SpeechProcess(home, "piper")

    def voice(self, preferred: str | None, asked: str = "default") -> str:
        voices = self.settings.voices
        if asked in voices:
            return asked
        if asked not in _STANDARD_NAMES:
            raise Invalid(f"voice: give default, or one of {', '.join(voices)}.")
        return preferred if preferred in voices else voices[0]

    def download(self, voice: str) -> str | None:
        """Return what the next use of a voice has to download first, if anything."""
        is_ready = self.remote or folder_of(self._home, voice).exists()
        return None if is_ready else f"the voice {voice}"

    def require_ready(self, data_class: DataClass) -> None:
        require_installed("av")
        if self.remote:
            self.remote.require_allowed(data_class)
        else:
            require_installed("piper")

    async def speak(
        self,
        pieces: Iterable[str],
        voice: str,
        data_class: DataClass,
        payer: Payer | None,
        kind: Format = "mp3",
        *,
        speed: float = 1,
        held: bool = False,
    ) -> AsyncIterator[bytes]:
        """Yield one audio file, in a part for each piece. A part is made when it is asked for."""
        self.require_ready(data_class)
        await asyncio.to_thread(import_module, "freehold.media.speech.codecs")
        from freehold.media.speech.codecs import Encoder, decode

        encoder = Encoder(kind, held=held)
        say = partial(self._sound, voice, speed, data_class, payer)
        async for sound in _sounds(pieces, say):
            try:
                # Whatever was asked for, servers send the format and the rate that they have.
                decoded = await asyncio.to_thread(decode, sound, RATE, _MAX_PIECE_SECONDS)
            except (Invalid, TooLarge) as error:
                raise ModelError("The synthesis server's answer is not audio.") from error
            yield await asyncio.to_thread(encoder.add, decoded.samples)
        yield await asyncio.to_thread(encoder.finish)

    async def clip(
        self, piece: str, voice: str, data_class: DataClass, payer: Payer | None
    ) -> bytes:
        """Return one piece as a whole MP3 file."""
        return b"".join([part async for part in self.speak([piece], voice, data_class, payer)])

    @property
    def is_busy(self) -> bool:
        return self._worker.is_busy

    async def close(self) -> None:
        await self._worker.close()

    async def _sound(
        self, voice: str, speed: float, data_class: DataClass, payer: Payer | None, text: str
    ) -> bytes:
        if self.remote:
            body = {"model": self.settings.model, "input": text, "voice": voice, "speed": speed}
            body["response_format"] = "wav"
            return await self.remote.post("/audio/speech", data_class, payer, len(text), json=body)
        if download := self.download(voice):
            log.info("Downloading %s from the model hub, for reading aloud.", download)
        folder = str(folder_of(self._home, voice))
        reply = await self._worker.ask(folder=folder, text=text, speed=speed)
        return base64.b64decode(reply["sound"])


async def _sounds(
    pieces: Iterable[str], say: Callable[[str], Awaitable[bytes]]
) -> AsyncIterator[bytes]:
    """Yield the audio of each piece. One that is too long for Piper is said in halves."""
    for piece in pieces:
        try:
            yield await say(piece)
        except TooLarge:
            if len(piece) < 2:
                raise
            async for sound in _sounds(halves(piece), say):
                yield sound
