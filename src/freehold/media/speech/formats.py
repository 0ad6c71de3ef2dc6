"""The formats in which speech is given."""

from typing import Literal, NamedTuple

#: OpenAI's, which clients assume of bare samples.
RATE = 24_000

Format = Literal["mp3", "opus", "aac", "flac", "wav", "pcm"]


class Kind(NamedTuple):
    media_type: str
    container: str
    codec: str


FORMATS: dict[Format, Kind] = {
    "mp3": Kind("audio/mpeg", "mp3", "libmp3lame"),
    "opus": Kind("audio/ogg", "ogg", "libopus"),
    "aac": Kind("audio/aac", "adts", "aac"),
    "flac": Kind("audio/flac", "flac", "flac"),
    "wav": Kind("audio/wav", "wav", "pcm_s16le"),
    "pcm": Kind("audio/pcm", "s16le", "pcm_s16le"),
}
