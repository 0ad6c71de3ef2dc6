"""The formats in which speech is given."""

from typing import Literal, NamedTuple

#: This is OpenAI's sample rate, which clients assume for raw samples.
RATE = 24_000

Format = Literal["mp3", "opus", "aac", "flac", "wav", "pcm"]


class Encoding(NamedTuple):
    media_type: str
    container: str
    codec: str


FORMATS: dict[Format, Encoding] = {
    "mp3": Encoding("audio/mpeg", "mp3", "libmp3lame"),
    "opus": Encoding("audio/ogg", "ogg", "libopus"),
    "aac": Encoding("audio/aac", "adts", "aac"),
    "flac": Encoding("audio/flac", "flac", "flac"),
    "wav": Encoding("audio/wav", "wav", "pcm_s16le"),
    "pcm": Encoding("audio/pcm", "s16le", "pcm_s16le"),
}
