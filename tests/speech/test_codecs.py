import io
import tracemalloc

import av
import numpy as np
import pytest

from freehold.media.speech.codecs import Encoder, decode
from tests.support.sound import RATE, recorded, tone, wav


def test_mp3_files_that_were_joined_are_one_recording():
    stereo, encoder = recorded(wav(tone(3)), "mp3", "libmp3lame"), Encoder("mp3")
    mono = encoder.add(tone(3).astype(np.int16).tobytes()) + encoder.finish()
    assert len(decode(stereo * 4 + mono, RATE, 60).samples) / 2 / RATE == pytest.approx(15, abs=0.5)


def test_tiny_frames_are_not_held_in_memory():
    with av.open(buffer := io.BytesIO(), "w", "flac") as file:
        stream = file.add_stream("flac", 8000, layout="mono", options={"frame_size": "16"})
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 80_000), np.int16), "s16", "mono")
        frame.sample_rate, frame.pts = 8000, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])
    tracemalloc.start()
    samples = decode(buffer.getvalue(), 8000, 60).samples
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(samples) == 160_000
    assert peak < 3 * len(samples)
