"""Audio files to samples, and samples to audio files. Samples are mono, of 16 bits."""

import io
from dataclasses import dataclass

import av
from av.container import InputContainer

from freehold.errors import Invalid, TooLarge
from freehold.media.speech.formats import FORMATS, RATE, Format

#: FFmpeg's readers, with the usual suffix of each. Playlists, which name other files, are left out.
_READERS = {
    "wav": "wav",
    "mp3": "mp3",
    "mov": "mp4",
    "matroska": "webm",
    "ogg": "ogg",
    "flac": "flac",
    "aac": "aac",
    "aiff": "aiff",
    "mpeg": "mpeg",
}
_DAMAGED = "The recording is damaged, or is not audio. Send WebM, MP4, MP3, Ogg, FLAC or WAV."


@dataclass(frozen=True)
class Decoded:
    samples: bytes
    suffix: str


def decode(content: bytes, rate: int, max_seconds: float) -> Decoded:
    options = {"format_whitelist": ",".join(_READERS), "protocol_whitelist": "none"}
    try:
        with av.open(io.BytesIO(content), "r", options=options, metadata_errors="ignore") as file:
            suffix = _READERS[file.format.name.partition(",")[0]]
            return Decoded(_samples(file, rate, max_seconds), suffix)
    except (av.FFmpegError, ValueError) as error:
        raise Invalid(_DAMAGED) from error


def _samples(file: InputContainer, rate: int, max_seconds: float) -> bytes:
    if not file.streams.audio:
        raise Invalid("The file has no sound track.")
    too_long = TooLarge(f"The recording is over the limit of {max_seconds / 60:g} minutes.")
    stream = file.streams.audio[0]
    packets = list(file.demux(stream))
    # Browsers write no length in the header. The packets' own can be false, but are quick to add.
    if sum(packet.duration or 0 for packet in packets) * (stream.time_base or 0) > max_seconds:
        raise too_long
    resampler, samples, broken = av.AudioResampler("s16", "mono", rate), bytearray(), 0
    for packet in packets:
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:
            # A tag, or a last frame that was cut short, spoils nothing.
            if (broken := broken + 1) > 2:
                raise
            continue
        for frame in frames:
            samples += b"".join(map(_bytes_of, resampler.resample(frame)))
        if len(samples) > max_seconds * rate * 2:
            raise too_long
    if broken and not samples:
        raise Invalid(_DAMAGED)
    return bytes(samples) + b"".join(map(_bytes_of, resampler.resample(None)))


def _bytes_of(frame: av.AudioFrame) -> bytes:
    return bytes(frame.planes[0])[: frame.samples * 2]


class _Pipe(io.BytesIO):
    def seekable(self) -> bool:
        return False


class Encoder:
    """One file, in parts. If it is `held`, it comes at the end, with its length in its header."""

    def __init__(self, name: Format, *, held: bool = False) -> None:
        kind = FORMATS[name]
        self._held, self._buffer = held, io.BytesIO() if held else _Pipe()
        options = {"flush_packets": "1"} | ({"id3v2_version": "0"} if name == "mp3" else {})
        self._file = av.open(self._buffer, "w", kind.container, container_options=options)
        stream = self._file.add_stream(kind.codec, RATE, layout="mono", bit_rate=64_000)
        assert isinstance(stream, av.AudioStream)
        self._stream, self._count = stream, 0

    def add(self, samples: bytes) -> bytes:
        if samples:
            frame = av.AudioFrame("s16", "mono", len(samples) // 2)
            frame.planes[0].update(samples)
            frame.sample_rate, frame.pts = RATE, self._count
            self._count += frame.samples
            self._file.mux(self._stream.encode(frame))
        return b"" if self._held else self._take()

    def finish(self) -> bytes:
        self._file.mux(self._stream.encode(None))
        self._file.close()
        return self._take()

    def _take(self) -> bytes:
        part = self._buffer.getvalue()
        self._buffer.seek(0)
        self._buffer.truncate()
        return part
