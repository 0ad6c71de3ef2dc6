"""Both directions of speech against real time. Run: python -m bench.speech [WHISPER_SIZE]"""

import difflib
import re
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from tests.support.installation import Installation, table
from tests.support.model import ScriptedModel
from tests.support.sound import opened, recorded

ROUNDS = 3
TARGET = 3
SHORT = "Please tell me what the weather will be like in the garden tomorrow morning."
LONG = (
    "The backup finished during the night, and every file was checked afterwards. The disk in the"
    " hall cupboard is nearly full, mostly with recordings from the camera at the front door."
    " Keeping them for two weeks instead of a month would free about half of it. The heating came"
    " on twice before dawn, although the kitchen window was open at the time. A letter from the"
    " insurance company arrived yesterday, and asks for an answer by the end of next week. I have"
    " written a short reply, which is waiting for your approval. Nothing else needs your attention"
    " today, but the tomatoes could do with some water if it stays as warm as this."
)


def measured(freehold, work):
    """Medians of the seconds on the clock and on the CPU, and the last result."""

    def cpu():
        server = psutil.Process(freehold.process.pid)
        return sum(sum(one.cpu_times()[:2]) for one in (server, *server.children()))

    rounds = []
    for _ in range(ROUNDS):
        began, used = time.perf_counter(), cpu()
        result = work()
        rounds.append((time.perf_counter() - began, cpu() - used))
    return *map(statistics.median, zip(*rounds, strict=True)), result


def report(what, seconds, clock, cpu, more):
    verdict = "" if seconds / clock >= TARGET else f", UNDER THE TARGET OF {TARGET}"
    print(
        f"{what}: {seconds:.1f} s of audio in {clock:.2f} s, {seconds / clock:.1f} times real time"
        f"{verdict}; {cpu:.2f} s of CPU, {seconds / cpu:.1f} times on one core; {more}"
    )


def main() -> None:
    size = "".join(f'[speech.transcription]\nwhisper = "{size}"' for size in sys.argv[1:2])
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(ScriptedModel()) as model,
        closing(Installation(Path(folder, "home"), table(model) + size)) as freehold,
    ):
        user = freehold.start().user()
        user.timeout = 900

        def speak(text, **options):
            began = time.perf_counter()
            with user.stream("POST", "/v1/audio/speech", json={"input": text} | options) as reply:
                reply.raise_for_status()
                first = time.perf_counter() - began
                return reply.read(), first

        def hear(recording):
            reply = user.post("/v1/audio/transcriptions", files={"file": recording})
            return reply.raise_for_status().json()["text"]

        for voice in user.read("/api/speech")["voices"]:
            speak("Ready.", voice=voice)
            clock, cpu, (mp3, first) = measured(freehold, lambda v=voice: speak(LONG, voice=v))
            report(f"Speaking, {voice}", opened(mp3)[1], clock, cpu, f"begins after {first:.2f} s")

        hear(speak(SHORT)[0])
        for name, text in (("a sentence", SHORT), ("a paragraph", LONG)):
            webm = recorded(speak(text, response_format="wav")[0], "webm", "libopus")
            clock, cpu, heard = measured(freehold, lambda webm=webm: hear(webm))
            said, heard = (re.findall(r"\w+", words.lower()) for words in (text, heard))
            alike = difflib.SequenceMatcher(None, said, heard, autojunk=False).ratio()
            report(f"Hearing {name}", opened(webm)[1], clock, cpu, f"{alike:.0%} of words agree")
        for child in psutil.Process(freehold.process.pid).children():
            print(f"Memory of {child.cmdline()[-1]}: {child.memory_info().rss >> 20} MiB")
        print(f"Load average: {psutil.getloadavg()[0]:.1f} on {psutil.cpu_count()} cores")


if __name__ == "__main__":
    main()
