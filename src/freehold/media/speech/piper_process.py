"""The child process that runs Piper. Piper is under the GPL, and nothing else imports it."""

import base64
import io
import json
import wave
from functools import lru_cache
from pathlib import Path

import onnxruntime
from piper import PiperConfig, PiperVoice, SynthesisConfig

from freehold.errors import TooLarge
from freehold.ledger.events import Json
from freehold.media.speech.worker import THREADS
from freehold.processes.child import Parent
from freehold.processes.download import build_once, download_files
from freehold.processes.on_demand import serve
from freehold.settings.speech import PIPER_VOICE

_REPOSITORY = "rhasspy/piper-voices"
_REVISION = "787e2bde51f316fdd6727dbe37b765f37c766413"
_PAUSE_SECONDS = 0.2
# Enough for any piece of plain words. A digit, or a letter of another script, can take twenty.
_MAX_PHONEMES = 450


@lru_cache(3)
def _voice(folder: Path) -> PiperVoice:
    named = PIPER_VOICE.fullmatch(folder.name.removeprefix("piper-"))
    assert named
    locale, language, speaker, quality = named.groups()
    files = (f"{named[0]}.onnx.json", f"{named[0]}.onnx")
    subfolder = f"{language}/{locale}/{speaker}/{quality}"

    def build(staging: Path) -> Path:
        download_files(_REPOSITORY, _REVISION, [f"{subfolder}/{file}" for file in files], staging)
        return staging / subfolder

    build_once(folder, build)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    # Each voice would keep the memory of its longest sentence.
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return PiperVoice(
        onnxruntime.InferenceSession(folder / files[1], options, ["CPUExecutionProvider"]),
        PiperConfig.from_dict(json.loads((folder / files[0]).read_bytes())),
        download_dir=folder,
    )


def _answer(request: Json) -> Json:
    voice = _voice(Path(request["folder"]))
    # Between double brackets, Piper would take the text for phonemes.
    text = request["text"].replace("[", " ")
    if sum(map(len, voice.phonemize(text))) > _MAX_PHONEMES * min(request["speed"], 1):
        raise TooLarge("The text takes too long to say.")
    pace = SynthesisConfig(length_scale=voice.config.length_scale / request["speed"], volume=0.9)
    rate = voice.config.sample_rate
    pause = bytes(2 * int(rate * _PAUSE_SECONDS / request["speed"]))
    with wave.open(sound := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        for sentence in voice.synthesize(text, pace):
            file.writeframes(sentence.audio_int16_bytes + pause)
    return {"sound": base64.b64encode(sound.getvalue()).decode()}


if __name__ == "__main__":
    onnxruntime.disable_telemetry_events()
    serve(Parent(keeps_stdin_open=True), _answer)
