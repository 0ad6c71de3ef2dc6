"""Download the search and speech models ahead of their first use."""

from contextlib import AsyncExitStack
from pathlib import Path

from freehold.cli.terminal import tell
from freehold.errors import Unavailable
from freehold.media.speech.synthesiser import folder_of
from freehold.media.speech.transcriber import Whisper
from freehold.media.speech.worker import SpeechProcess, require_installed
from freehold.search.embedded import Embedded
from freehold.search.profiles import EMBEDDERS, RERANKER, Profile
from freehold.settings import Settings
from freehold.settings.speech import SpeechSettings


async def pull_small_models(home: Path, settings: Settings) -> None:
    """Download each model and load it, so that a bad file shows up while still online."""
    if not settings.embeddings.url:
        for profile in EMBEDDERS:
            await _pull_encoder(home, profile, "Hello")
    if settings.rerank.enabled and not settings.rerank.url:
        await _pull_encoder(home, RERANKER, ("Hello", "Hello"))
    try:
        await _pull_speech(home, settings.speech)
    except Unavailable as missing:
        if settings.speech.model_fields_set:
            raise
        tell(f"The models of speech are left out. {missing}")


async def _pull_encoder(home: Path, profile: Profile, sample: str | tuple[str, str]) -> None:
    encoder = Embedded(home, profile)
    _announce(profile.repository, encoder.is_fetched)
    try:
        await encoder.encode([sample])
    finally:
        await encoder.close()
    print(f"Ready: {profile.repository}")


async def _pull_speech(home: Path, settings: SpeechSettings) -> None:
    async with AsyncExitStack() as workers:
        if not settings.transcription.url:
            require_installed("av", "faster_whisper")
            transcriber = SpeechProcess(home, "whisper")
            workers.push_async_callback(transcriber.close)
            whisper = Whisper(home, settings.transcription.whisper)
            _announce(whisper.title, whisper.folder.exists())
            await transcriber.ask(load=whisper.orders)
            print(f"Ready: {whisper.title}")
        if not settings.synthesis.url:
            require_installed("piper")
            synthesiser = SpeechProcess(home, "piper")
            workers.push_async_callback(synthesiser.close)
            for voice in settings.synthesis.voices:
                folder = folder_of(home, voice)
                _announce(f"the voice {voice}", folder.exists())
                await synthesiser.ask(folder=str(folder), text="Hello", speed=1)
                print(f"Ready: the voice {voice}")


def _announce(title: str, is_fetched: bool) -> None:
    if not is_fetched:
        tell(f"Downloading {title} from huggingface.co.")
