"""The speech service, which holds the transcriber and the synthesiser."""

from pathlib import Path

from freehold.errors import Forbidden, Unavailable
from freehold.labels import DataClass
from freehold.media.fees import Payer
from freehold.media.gpus import Gpus
from freehold.media.speech.synthesiser import Synthesiser
from freehold.media.speech.transcriber import Transcriber
from freehold.media.speech.transcript import Hints
from freehold.settings.speech import SpeechSettings
from freehold.vault import Vault

_SAMPLE = "Good morning. This is a test of the voice."


class Speech:
    def __init__(self, home: Path, settings: SpeechSettings, vault: Vault, gpus: Gpus) -> None:
        self._is_configured = bool(settings.model_fields_set)
        self.transcriber = Transcriber(home, settings.transcription, vault, gpus)
        self.synthesiser = Synthesiser(home, settings.synthesis, vault, gpus)

    async def text_of(self, payer: Payer | None, data_class: DataClass, recording: bytes) -> str:
        """Transcribe a file. `payer` is None for a group's file, which has no caps to count to."""
        if payer:
            payer.account.require("speech")
        elif self.transcriber.settings.location == "cloud":
            raise Forbidden("A recording in a group's folder is not sent to a cloud speech server.")
        transcript = await self.transcriber.transcribe(recording, Hints(), data_class, payer=payer)
        return transcript.text

    @property
    def is_busy(self) -> bool:
        return self.transcriber.is_busy or self.synthesiser.is_busy

    async def close(self) -> None:
        await self.transcriber.close()
        await self.synthesiser.close()

    async def check(self, payer: Payer | None) -> str:
        """Speak a sample and transcribe it, for the doctor. Fetch a model only if it must."""
        try:
            self.transcriber.require_ready("public")
            self.synthesiser.require_ready("public")
        except Unavailable as missing:
            if self._is_configured:
                raise
            return f"off. {missing}"
        voice = self.synthesiser.voice(None)
        # A transcription server cannot be tried without something to hear.
        if self.synthesiser.download(voice) and not self.transcriber.remote:
            awaited = filter(None, (self.transcriber.download, self.synthesiser.download(voice)))
            return f"the first use will download {' and '.join(awaited)}"
        sound = await self.synthesiser.clip(_SAMPLE, voice, "public", payer)
        if self.transcriber.download:
            return f"{voice} speaks; dictation will download {self.transcriber.download}"
        transcript = await self.transcriber.transcribe(sound, Hints(), "public", payer=payer)
        return f'{voice} said "{_SAMPLE}", which was heard as "{transcript.text}"'
