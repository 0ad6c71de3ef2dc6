"""Audio files, made and read without Freehold's own code, and a speech server."""

import asyncio
import io
import json
import re
import wave

import av
import numpy as np
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

RATE = 24_000


def wav(samples, rate=RATE):
    with wave.open(buffer := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(np.asarray(samples, np.int16).tobytes())
    return buffer.getvalue()


def tone(seconds, rate=RATE):
    return 8000 * np.sin(np.arange(int(seconds * rate)) * 2 * np.pi * 440 / rate)


def opened(content):
    """Its codec, its seconds and its peak."""
    with av.open(io.BytesIO(content)) as file:
        frames = list(file.decode(audio=0))
        peak = max(np.abs(frame.to_ndarray().astype(float)).max() for frame in frames)
        seconds = sum(frame.samples / frame.sample_rate for frame in frames)
        return file.streams.audio[0].codec_context.codec.canonical_name, seconds, peak


def seconds_at(hertz, content):
    """For how long a recording holds a tone of that pitch."""
    with av.open(io.BytesIO(content)) as file:
        mono = av.AudioResampler("flt", "mono", RATE, frame_size=RATE // 50)
        parts = [p.to_ndarray()[0] for frame in file.decode(audio=0) for p in mono.resample(frame)]
    pitches = [50 * np.abs(np.fft.rfft(part)).argmax() for part in parts if part.max() > 0.1]
    return pitches.count(hertz) / 50


def recorded(content, container, codec, **options):
    """A WAV file as a recorder would have written it, in stereo at 48 kHz."""
    with (
        av.open(io.BytesIO(content)) as source,
        av.open(buffer := io.BytesIO(), "w", container, container_options=options) as target,
    ):
        stream = target.add_stream(codec, 48_000, layout="stereo")
        for frame in (*source.decode(audio=0), None):
            target.mux(stream.encode(frame))
    return buffer.getvalue()


def words(text):
    return set(re.findall(r"\w+", text.lower()))


class SpeechServer:
    """OpenAI's two routes. As some servers do, it sends WAV whatever it calls it."""

    def __init__(self):
        #: Each request as its headers and its fields.
        self.heard, self.said = [], []
        #: Replies to give first. None is the usual one.
        self.replies = []
        self.busy = self.busiest = 0

    def app(self):
        routes = {"transcriptions": self._hear, "speech": self._say}
        return Starlette(
            routes=[Route(f"/v1/audio/{path}", f, methods=["POST"]) for path, f in routes.items()]
        )

    async def _hear(self, request):
        async with request.form() as form:
            file = {"file": await form["file"].read(), "name": form["file"].filename}
            self.heard.append((request.headers, dict(form) | file))
        return await self._reply(JSONResponse({"text": " Heard by the server."}))

    async def _say(self, request):
        self.said.append((request.headers, json.loads(await request.body())))
        return await self._reply(Response(wav(tone(0.25, 16_000), 16_000), media_type="audio/mpeg"))

    async def _reply(self, usual):
        self.busy += 1
        self.busiest = max(self.busiest, self.busy)
        await asyncio.sleep(0.005)
        self.busy -= 1
        return (self.replies.pop(0) if self.replies else None) or usual


def narration(user, run_id, **query):
    """Yield each event of a run that is read aloud, as (name, data)."""
    with user.stream("GET", f"/api/runs/{run_id}/speech", params=query) as response:
        assert response.status_code == 200, response.read()
        name = None
        for line in response.iter_lines():
            field, _, value = line.partition(": ")
            if field == "event":
                name = value
            elif field == "data":
                yield name, json.loads(value)
