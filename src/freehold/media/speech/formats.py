"""The formats in which speech is given."""

from typing import Literal, NamedTuple

#: This is OpenAI's sample rate, which clients assume for raw samples.
RATE = 24_000

Format = Literal["mp3", "opus", "aac", "flac", "wav", "pcm"]


class AudioEncoding(NamedTuple):
    media_type: str
    container: str
    codec: str


FORMATS: dict[Format, AudioEncoding] = {
    "mp3": AudioEncoding("audio/mpeg", "mp3", "libmp3lame"),
    "opus": AudioEncoding("audio/ogg", "ogg", "libopus"),
    "aac": AudioEncoding("audio/aac", "adts", "aac"),
    "flac": AudioEncoding("audio/flac", "flac", "flac"),
    "wav": AudioEncoding("audio/wav", "wav", "pcm_s16le"),
    "pcm": AudioEncoding("audio/pcm", "s16le", "pcm_s16le"),
}
