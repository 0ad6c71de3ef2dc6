"""Audio files to samples, and samples to audio files. Samples are mono, of 16 bits."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, groupby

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
# Two hours of Opus have 360,000.
_MAX_PACKETS = 400_000
_DAMAGED = "The recording is damaged, or is not audio. Send WebM, MP4, MP3, Ogg, FLAC or WAV."


@dataclass(frozen=True)
class Decoded:
    samples: bytes
    suffix: str


def decode(content: bytes, rate: int, max_seconds: float) -> Decoded:
    try:
        with _opened(content) as file:
            suffix = _READERS[file.format.name.partition(",")[0]]
            count = _count_packets(file, max_seconds)
        with _opened(content) as file:
            # A tag between joined files, or a last frame that was cut short, spoils nothing.
            frames = _frames(file, max_damaged=2 + count // 100)
            return Decoded(_samples(frames, rate, max_seconds), suffix)
    except (av.FFmpegError, ValueError) as error:
        raise Invalid(_DAMAGED) from error


def _opened(content: bytes) -> InputContainer:
    options = {"format_whitelist": ",".join(_READERS), "protocol_whitelist": "none"}
    return av.open(io.BytesIO(content), "r", options=options, metadata_errors="ignore")


def _too_long(max_seconds: float) -> TooLarge:
    return TooLarge(f"The recording is over the limit of {max_seconds / 60:g} minutes.")


def _count_packets(file: InputContainer, max_seconds: float) -> int:
    """Count the packets. They are not kept, as a small one takes a hundred times its size."""
    if not file.streams.audio:
        raise Invalid("The file has no sound track.")
    stream, count, ticks = file.streams.audio[0], 0, 0
    tick = float(stream.time_base or 0)
    for count, packet in enumerate(file.demux(stream), 1):
        # Browsers write no length in the header. Packet durations can be wrong, but are cheap.
        ticks += packet.duration or 0
        if ticks * tick > max_seconds:
            raise _too_long(max_seconds)
        if count > _MAX_PACKETS:
            raise TooLarge(f"The recording has over {_MAX_PACKETS:,} frames. Encode it again.")
    return count


def _frames(file: InputContainer, max_damaged: int) -> Iterator[av.AudioFrame]:
    stream, damaged, any_whole = file.streams.audio[0], 0, False
    for packet in file.demux(stream):
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:
            damaged += 1
            if damaged > max_damaged:
                raise
            continue
        any_whole |= bool(frames)
        yield from frames
    if damaged and not any_whole:
        raise Invalid(_DAMAGED)


def _samples(frames: Iterator[av.AudioFrame], rate: int, max_seconds: float) -> bytes:
    samples = bytearray()
    # A resampler takes one kind of frame, and files that were joined may have several.
    for _, alike in groupby(frames, lambda f: (f.sample_rate, f.layout.name, f.format.name)):
        resampler = av.AudioResampler("s16", "mono", rate)
        for frame in chain(alike, [None]):
            samples += b"".join(map(_bytes_of, resampler.resample(frame)))
            if len(samples) > max_seconds * rate * 2:
                raise _too_long(max_seconds)
    return bytes(samples)


def _bytes_of(frame: av.AudioFrame) -> bytes:
    return bytes(frame.planes[0])[: frame.samples * 2]


class _Pipe(io.BytesIO):
    def seekable(self) -> bool:
        return False


class Encoder:
    """Encodes one file in parts. If `held`, it all comes at the end, with its length stated."""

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
