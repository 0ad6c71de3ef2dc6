"""The child process that checks recordings, and runs Whisper on them.

Each request transcribes one segment, so that a long recording keeps nobody else waiting.
"""

import base64
from collections.abc import Iterator
from dataclasses import asdict
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
from faster_whisper import WhisperModel
from faster_whisper.vad import get_speech_timestamps

from freehold.errors import Invalid
from freehold.ledger.events import Json
from freehold.media.speech.codecs import decode
from freehold.media.speech.transcript import NO_SPEECH, Hints
from freehold.media.speech.worker import THREADS
from freehold.processes.child import Parent
from freehold.processes.download import build_once, download_files
from freehold.processes.on_demand import serve

_RATE = 16_000
_WINDOW = 30 * _RATE

_jobs: dict[int, Iterator[Json]] = {}


@cache
def _model(repository: str, revision: str, folder: str) -> WhisperModel:
    def build(staging: Path) -> Path:
        from freehold.media.speech import whisper_weights

        download_files(repository, revision, whisper_weights.SOURCES, staging)
        (converted := staging / "converted").mkdir(exist_ok=True)
        whisper_weights.convert(staging, converted)
        return converted

    build_once(Path(folder), build)
    return WhisperModel(folder, "cpu", compute_type="int8", cpu_threads=THREADS)


def _has_speech(audio: np.ndarray) -> bool:
    """Return whether a voice detector finds speech. Whisper makes words up for noise."""
    return any(
        get_speech_timestamps(audio[start : start + _WINDOW])
        for start in range(0, len(audio), _WINDOW)
    )


def _steps(request: Json) -> Iterator[Json]:
    decoded = decode(base64.b64decode(request.pop("recording")), _RATE, request["max_seconds"])
    audio = np.frombuffer(decoded.samples, np.int16).astype(np.float32) / 32768
    if not len(audio):
        raise Invalid("The recording is empty.")
    if np.abs(audio).max() < 0.001:
        raise Invalid("The recording is silent. Check that the microphone is not muted.")
    if not _has_speech(audio):
        raise Invalid(NO_SPEECH)
    yield {"duration": len(audio) / _RATE, "suffix": decoded.suffix}

    model, hints = _model(**request["model"]), Hints(**request["hints"])
    if hints.language and hints.language not in model.supported_languages:
        raise Invalid(f"language: Whisper does not know {hints.language}.")
    # Detecting the language first runs the encoder twice, which is most of a short recording's
    # cost. `multilingual` detects it in the same pass, overriding "en", but does not report it.
    detects_inline = not hints.language and not hints.timed and len(audio) <= _WINDOW
    segments, found = model.transcribe(
        audio,
        "en" if detects_inline else hints.language,
        multilingual=detects_inline,
        initial_prompt=hints.prompt,
        word_timestamps=hints.words,
        vad_filter=True,
        beam_size=1,
        # Otherwise one mistake can be repeated to the end.
        condition_on_previous_text=False,
        **({"temperature": hints.temperature} if hints.temperature else {}),
    )
    yield {"language": None if detects_inline else found.language}
    for segment in segments:
        words = [
            {"word": word.word.strip(), "start": float(word.start), "end": float(word.end)}
            for word in segment.words or ()
        ]
        times = {"start": float(segment.start), "end": float(segment.end), "words": None}
        yield {"segment": asdict(segment) | times, "words": words}


def _answer(request: Json) -> Json:
    if "load" in request:
        _model(**request["load"])
        return {}
    for abandoned in _jobs.keys() - request["wanted"]:
        del _jobs[abandoned]
    if "recording" in request:
        _jobs[request["job"]] = _steps(request)
    if request["job"] not in _jobs:
        return {"failed": "Whisper stopped part of the way through. Try again."}
    if (step := next(_jobs[request["job"]], None)) is None:
        del _jobs[request["job"]]
    return step or {}


if __name__ == "__main__":
    onnxruntime.disable_telemetry_events()
    serve(Parent(keeps_stdin_open=True), _answer)
