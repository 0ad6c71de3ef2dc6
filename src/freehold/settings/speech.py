"""The settings of speech."""

import re
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from freehold.errors import FieldError
from freehold.settings.forms import about, advanced
from freehold.settings.images import Gpu
from freehold.settings.models import Dollars
from freehold.settings.stores import SearchService
from freehold.settings.values import Table

WhisperSize = Literal["tiny", "base", "small"]
Language = Annotated[str, Field(pattern=r"^[a-z]{2,3}$")]
VoiceName = Annotated[str, Field(min_length=1, max_length=200)]

PIPER_VOICE = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(x_low|low|medium|high)")


class SpeechService(SearchService):
    #: The price of a cloud server that was given none. It is high, so that caps stop work early.
    assumed_price: ClassVar[float]
    #: How many seconds or characters a price is for.
    priced_units: ClassVar[int]

    gpu: Gpu = None
    price: Annotated[
        Dollars | None,
        advanced("Price", "In dollars, for a minute of dictation or a million characters spoken."),
    ] = None

    @property
    def dollars_per_unit(self) -> float:
        usual = self.assumed_price if self.location == "cloud" else 0
        return (usual if self.price is None else self.price) / self.priced_units

    @model_validator(mode="after")
    def _check_server_keys(self) -> Self:
        if self.url and not self.model:
            raise FieldError(
                "model",
                "url goes with model, the name that the server knows",
                on_page="is required for a server",
            )
        if self.gpu and not self.url:
            raise FieldError(
                "gpu",
                "gpu goes with url, as the embedded models use the CPU",
                on_page="is only for a server, since the built-in models use the CPU",
            )
        if self.price is not None and not self.url:
            raise FieldError(
                "price",
                "price goes with url, as the embedded models cost nothing",
                on_page="is only for a server, since the built-in models cost nothing",
            )
        return self


class TranscriptionSettings(SpeechService):
    assumed_price = 0.02
    priced_units = 60

    whisper: Annotated[
        WhisperSize, about("Built-in model", "A larger Whisper hears better, and takes longer.")
    ] = "base"
    language: Annotated[
        Language | None, about("Language", "A code such as de. Empty detects it each time.")
    ] = None
    max_minutes: Annotated[
        float, Field(gt=0, le=120), advanced("Longest recording", "In minutes.")
    ] = 30


class SynthesisSettings(SpeechService):
    assumed_price = 30
    priced_units = 1_000_000

    voices: Annotated[
        list[VoiceName],
        Field(min_length=1),
        about("Voices", "People choose from these, and the first is the usual one."),
    ] = ["en_US-ljspeech-medium", "en_US-john-medium"]

    @model_validator(mode="after")
    def _check_voices(self) -> Self:
        if self.url and "voices" not in self.model_fields_set:
            raise FieldError(
                "voices",
                "url goes with voices, the names that the server knows",
                on_page="must name the voices that the server knows",
            )
        if not self.url and not all(map(PIPER_VOICE.fullmatch, self.voices)):
            problem = "voices must be named as Piper's are, such as de_DE-thorsten-medium"
            raise FieldError("voices", problem, on_page=problem.removeprefix("voices "))
        return self


class SpeechSettings(Table):
    transcription: Annotated[
        TranscriptionSettings, about("Dictation", "Turns speech into text.")
    ] = TranscriptionSettings()
    synthesis: Annotated[SynthesisSettings, about("Reading aloud", "Turns text into speech.")] = (
        SynthesisSettings()
    )
