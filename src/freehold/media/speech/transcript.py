"""A recording's transcript, in the shape that OpenAI's API gives it."""

import html
from typing import Annotated, Literal

from pydantic import BaseModel, Field

NO_SPEECH = "No speech was heard in the recording."

Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Hints(BaseModel):
    language: str | None = None
    prompt: str | None = None
    temperature: float = 0
    #: Whether to return the language and the times of segments.
    timed: bool = False
    #: Whether to return the times of words.
    words: bool = False


class Word(BaseModel):
    word: str
    start: Seconds
    end: Seconds


class Segment(BaseModel, extra="allow"):
    start: Seconds
    end: Seconds
    text: str


class Transcript(BaseModel):
    text: str
    language: str | None = None
    duration: float | None = None
    segments: list[Segment] | None = None
    words: list[Word] | None = None

    def subtitles(self, kind: Literal["srt", "vtt"]) -> str:
        whole = Segment(start=0, end=self.duration or 0, text=self.text)
        cues = ["WEBVTT\n\n"] if kind == "vtt" else []
        for number, segment in enumerate(self.segments or [whole], 1):
            times = f"{_timestamp(segment.start)} --> {_timestamp(segment.end)}"
            text = " ".join(segment.text.split())
            if kind == "vtt":
                cues.append(f"{times}\n{html.escape(text, quote=False)}\n\n")
            else:
                cues.append(f"{number}\n{times.replace('.', ',')}\n{text}\n\n")
        return "".join(cues)


def _timestamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
