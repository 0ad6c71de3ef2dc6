"""With the real Whisper and Piper, and then with a speech server."""

import asyncio
import base64
import io
import re
import shutil
import threading
import wave
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import numpy as np
import openai
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright
from starlette.responses import Response

from freehold.errors import ModelError
from freehold.media.speech.transcriber import Transcriber
from freehold.media.speech.transcript import Hints
from freehold.media.speech.worker import SpeechProcess
from freehold.settings.speech import TranscriptionSettings
from tests.support.browser import FEATURES_OFF, QUIET, launch, press, say, serious_faults, sign_in
from tests.support.documents import zipped
from tests.support.installation import error_of, eventually
from tests.support.model import Reply, calls, use
from tests.support.reading import read_in_chat
from tests.support.serving import Serving
from tests.support.sound import (
    RATE,
    SpeechServer,
    narration,
    opened,
    recorded,
    seconds_at,
    tone,
    wav,
    words,
)

pytestmark = pytest.mark.xdist_group("speech")
expect.set_options(timeout=30_000)

PIPER = "piper-en_US-ljspeech-medium"
QUESTION = "What is the weather like in the garden this morning?"
# Piper never says a thing the same way twice, and the smallest Whisper may miss a word.
KEY_WORDS = {"weather", "garden", "morning"}
# Measures what reaches the loudspeaker, and keeps each microphone that is opened.
LISTENER = """
window.loudest = 0; window.microphones = [];
const connect = AudioNode.prototype.connect;
AudioNode.prototype.connect = function (target) {
  if (target instanceof AudioDestinationNode) {
    const tap = new AnalyserNode(target.context), samples = new Float32Array(2048);
    connect.call(this, tap);
    const timer = setInterval(() => {
      tap.getFloatTimeDomainData(samples);
      loudest = Math.max(loudest, ...samples);
    }, 40);
    this.addEventListener("ended", () => clearInterval(timer));
  }
  return connect.call(this, target);
};
const open = MediaDevices.prototype.getUserMedia;
MediaDevices.prototype.getUserMedia = async function (wanted) {
  microphones.push(await open.call(this, wanted));
  return microphones.at(-1);
};
"""
# A microphone that is silent but for the tones that the test plays into it. Keeps each upload.
HUMMER = """
window.recordings = [];
const send = fetch;
window.fetch = (path, request) => {
  const file = request?.body?.get?.("file");
  if (file) recordings.push(file.arrayBuffer().then((all) => [...new Uint8Array(all)]));
  return send(path, request);
};
MediaDevices.prototype.getUserMedia = async () => {
  const context = new AudioContext(), microphone = context.createMediaStreamDestination();
  const silence = new ConstantSourceNode(context, { offset: 0 });
  silence.connect(microphone);
  silence.start();
  window.hum = (frequency, after, seconds) => {
    const tone = new OscillatorNode(context, { frequency });
    tone.connect(new GainNode(context, { gain: 0.4 })).connect(microphone);
    tone.start(context.currentTime + after);
    tone.stop(context.currentTime + after + seconds);
  };
  return microphone.stream;
};
"""


def is_the_question(text):
    return len(KEY_WORDS & words(text)) >= 2


def transcribe(user, content, **fields):
    return user.post("/v1/audio/transcriptions", files={"file": ("blob", content)}, data=fields)


def client_of(user):
    return openai.OpenAI(base_url=str(user.base_url.join("/v1")), api_key=user.key, max_retries=0)


@pytest.fixture(scope="module")
def embedded(install_for_module):
    return install_for_module('[speech.transcription]\nwhisper = "tiny"\nmax_minutes = 1').start()


@pytest.fixture(scope="module")
def question(embedded):
    with client_of(embedded.user()) as client:
        return client.audio.speech.create(
            model="tts-1", voice="alloy", input=QUESTION, response_format="wav", speed=0.9
        ).content


@pytest.fixture(scope="module")
def far(keep):
    server = SpeechServer()
    server.url = keep(Serving(server.app)).url
    return server


@pytest.fixture(scope="module")
def served(install_for_module, far):
    common = (
        f'url = "{far.url}/v1"\napi_key = {{ file = "key" }}\ngpu = "card"\n'
        'location = "cloud"\ndata_class = "private"\n'
    )
    freehold = install_for_module(
        f'[gpus]\ncard = 1\n[speech.transcription]\nmodel = "ears"\n{common}'
        f'[speech.synthesis]\nmodel = "mouth"\nvoices = ["low", "high"]\n{common}'
    )
    freehold.write("key", "key-of-the-speech-server")
    return freehold.start()


@pytest.fixture
def server(far):
    for record in (far.heard, far.said, far.replies):
        record.clear()
    return far


def test_nothing_starts_or_is_fetched_until_it_is_used(served):
    assert not list(served.home.glob("models/*"))
    children = psutil.Process(served.process.pid).children()
    assert not [child for child in children if "speech" in " ".join(child.cmdline())]


def test_bad_audio_is_refused_in_words_that_fit(embedded, question):
    user, noise = embedded.user(), np.random.default_rng(1)
    mp3 = recorded(question, "mp3", "libmp3lame")
    for content, status, told in [
        (b"", 400, "is empty"),
        (wav([]), 400, "is empty"),
        (b"Not audio at all.", 400, "damaged"),
        (noise.bytes(50_000), 400, "damaged"),
        (mp3[:500] + noise.bytes(20_000), 400, "damaged"),
        (recorded(question, "mp4", "aac")[:5000], 400, "damaged"),
        (b"ffconcat version 1.0\nfile other.wav\n", 400, "damaged"),
        (wav(np.zeros(RATE * 3)), 400, "is silent"),
        (wav(noise.normal(0, 1500, RATE * 3)), 400, "No speech"),
        (wav(tone(3)), 400, "No speech"),
        (wav(np.zeros(8000 * 61), 8000), 413, "limit of 1 minutes"),
        (bytes(26 << 20), 413, "25 MiB"),
    ]:
        assert told in error_of(transcribe(user, content), status), told
    assert "response_format" in error_of(transcribe(user, question, response_format="x"), 400)
    for body, told in [
        ({"input": "```\nls\n```"}, "nothing to say"),
        ({"input": "Hello.", "voice": "nobody"}, "en_US-john-medium"),
        ({"input": "Hello.", "speed": 9}, "speed"),
    ]:
        assert told in error_of(user.post("/v1/audio/speech", json=body), 400)


def test_openais_client_hears_what_browsers_record(embedded, question):
    with wave.open(io.BytesIO(question)) as file:
        seconds = file.getnframes() / file.getframerate()
    assert seconds == pytest.approx(opened(question)[1])
    safari = recorded(question, "mp4", "aac", movflags="frag_keyframe+empty_moov")
    with client_of(user := embedded.user()) as client:
        create = client.audio.transcriptions.create
        assert is_the_question(create(model="whisper-1", file=("a.mp4", safari)).text)
        timed = create(
            model="default",
            file=("a.webm", recorded(question, "webm", "libopus", live="1")),
            response_format="verbose_json",
            timestamp_granularities=["word", "segment"],
        )
    assert (timed.language, timed.duration) == ("en", pytest.approx(seconds, abs=0.1))
    assert is_the_question(timed.segments[0].text)
    assert 0 < timed.words[3].start < timed.words[-1].end <= timed.duration
    assert "does not know xx" in error_of(transcribe(user, question, language="xx"), 400)
    log = (embedded.home / "freehold.log").read_text()
    assert "Downloading openai/whisper-tiny (151 MB)" in log
    assert "Downloading the voice en_US-ljspeech-medium" in log


def test_a_recording_is_read_as_a_file_and_inside_an_archive(embedded, question, model):
    files = {"Voice memo": question, "all.zip": zipped({"memo.mp3": question})}
    results = read_in_chat(embedded.user(), model, files)
    assert [is_the_question(text) for text in results.values()] == [True, True]


def test_a_models_process_that_died_is_started_again(embedded, question):
    children = psutil.Process(embedded.process.pid).children()
    (piper,) = (child for child in children if "piper" in " ".join(child.cmdline()))
    piper.kill()
    eventually(lambda: not piper.is_running())
    reply = embedded.user().post("/v1/audio/speech", json={"input": "Back."})
    codec, seconds, peak = opened(reply.content)
    assert (codec, seconds > 0.3, peak > 0.3) == ("mp3", True, True)


def test_a_piece_that_takes_long_to_say_comes_in_parts(embedded):
    # Whole, a reply of minutes would be more than the voice's process can hand over.
    body = {"input": "字" * 40, "response_format": "pcm", "stream_format": "sse"}
    reply = embedded.user().post("/v1/audio/speech", json=body).text
    parts = [base64.b64decode(part) for part in re.findall(r'"audio":"(.+?)"', reply)]
    seconds = [len(part) / 2 / RATE for part in parts]
    assert max(seconds) < 25 < sum(seconds)


def test_a_reply_that_cannot_be_read_is_not_left_for_the_next_caller(embedded, question):
    worker, folder = SpeechProcess(embedded.home, "piper"), embedded.home / "models" / PIPER

    async def seconds(text):
        reply = await worker.ask(folder=str(folder), text=text, speed=1)
        return opened(base64.b64decode(reply["sound"]))[1]

    async def converse():
        try:
            await seconds("Ready.")
            # A shorter limit than the real one, which minutes of speech would be needed to pass.
            worker._child.process.stdout._limit = 100_000
            with pytest.raises(ModelError, match="Piper stopped"):
                await seconds(QUESTION * 2)
            assert await seconds("No.") < 2
        finally:
            await worker.close()

    asyncio.run(converse())


def test_dictation_does_not_wait_for_long_recordings(embedded, question):
    spoken = np.frombuffer(question[question.index(b"data") + 8 :], np.int16)
    long, user = wav(np.concatenate([spoken, np.zeros(RATE * 30)])), embedded.user()
    assert is_the_question(transcribe(user, long).json()["text"])

    async def crowd():
        ears = Transcriber(embedded.home, TranscriptionSettings(whisper="tiny"), None, None)
        stuck, hints = asyncio.Event(), Hints(language="en")

        async def never():
            stuck.set()
            await asyncio.Event().wait()

        jobs = [
            asyncio.create_task(ears.transcribe(long, hints, "public", never)) for _ in range(4)
        ]
        try:
            await stuck.wait()
            return await asyncio.wait_for(ears.transcribe(question, hints, "public"), 60)
        finally:
            for job in jobs:
                job.cancel()
            await ears.close()

    assert is_the_question(asyncio.run(crowd()).text)


def test_speech_in_chromium_becomes_a_transcript_an_answer_and_sound(
    embedded, question, model, tmp_path, monkeypatch, outside
):
    microphone = tmp_path / "microphone.wav"
    with wave.open(io.BytesIO(question)) as file:
        spoken = np.frombuffer(file.readframes(file.getnframes()), np.int16)
    microphone.write_bytes(wav(np.concatenate([np.zeros(RATE), spoken, np.zeros(RATE)])))
    flags = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    flags += [f"--use-file-for-fake-audio-capture={microphone}%noloop", *QUIET, FEATURES_OFF]
    hold, faults, user = threading.Event(), [], embedded.user()
    monkeypatch.setattr(model, "otherwise", lambda _: Reply("It is sunny. Go out.", hold=hold))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        context = browser.new_context(base_url=embedded.url, reduced_motion="reduce")
        context.set_default_timeout(60_000)
        sign_in(context, embedded, user.name)
        context.add_init_script(LISTENER)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))

        def shows(bar, status):
            within = page.get_by_role("region", name=bar)
            expect(within).to_contain_text(status, timeout=60_000)
            return within

        def sounds():
            eventually(lambda: page.evaluate("loudest") > 0.2)

        page.goto("/")
        press(page, "Voice mode")
        sounds()  # The model has not finished.
        (run,) = (r for r in user.read("/api/runs")["items"] if r["purpose"] is None)
        said = user.read(f"/api/chats/{run['chat_id']}")["messages"]["items"][0]["text"]
        assert (run["state"], is_the_question(said)) == ("running", True), said
        expect(page.get_by_role("log")).to_contain_text(said)
        hold.set()
        bar = shows("Voice mode", "Listening")
        assert serious_faults(page) == []
        press(bar, "End")
        expect(bar).to_be_hidden()
        assert page.evaluate("microphones.map(one => one.active)") == [False]

        page.evaluate("loudest = 0")
        press(page, "Read aloud")
        sounds()
        page.keyboard.press("Escape")

        page.get_by_label("Message").fill("Typed.")
        press(page, "Dictate")
        bar = shows("Dictation", "Listening")
        page.wait_for_timeout(1000 * opened(microphone.read_bytes())[1])
        page.route("**/transcriptions", lambda route: route.abort(), times=1)
        press(bar, "Done")
        press(shows("Dictation", "cannot be reached"), "Try again")
        expect(bar).to_be_hidden(timeout=60_000)
        draft = page.get_by_label("Message").input_value()
        assert (draft[:7], is_the_question(draft)) == ("Typed. ", True), draft

        say(page, model.script(calls(outside.reach("a"))))
        press(page, "Read aloud as it comes")
        press(shows("Reading aloud", "Waiting for your decision"), "Stop reading")

        # As on plain HTTP at any address but localhost.
        page.evaluate("delete Navigator.prototype.mediaDevices")
        press(page, "Dictate")
        shows("Dictation", "only over HTTPS")

        page.goto("/account")
        press(page, "Play a sample")
        sounds()
        page.get_by_label("Voice", exact=True).select_option("en_US-john-medium")
        press(page, "Use this voice")
        eventually(lambda: user.read("/api/speech")["voice"] == "en_US-john-medium")
    assert faults == []


def test_voice_mode_keeps_the_first_words_over_an_answer_and_a_recording_that_failed(
    served, server, model, monkeypatch
):
    monkeypatch.setattr(model, "otherwise", lambda _: Reply("A long answer."))
    server.replies.append(Response(wav(tone(20))))
    user = served.user()
    with sync_playwright() as playwright:
        context = launch(playwright).new_context(base_url=served.url)
        sign_in(context, served, user.name)
        context.add_init_script(HUMMER)
        # Freehold would refuse tones, as they are not speech.
        context.route("**/transcriptions", lambda route: route.fulfill(json={"text": "Hello."}))
        context.route("**/transcriptions", lambda route: route.abort(), times=1)
        page = context.new_page()
        page.goto("/")
        press(page, "Voice mode")
        bar = page.get_by_role("region", name="Voice mode")
        expect(bar).to_contain_text("Listening")
        page.evaluate("hum(440, 0, 0.8)")
        expect(bar).to_contain_text("cannot be reached")
        press(bar, "Try again")
        expect(bar).to_contain_text("Speaking")
        # A short word and a gap are too little to interrupt. The second word does.
        page.evaluate("hum(300, 0, 0.25), hum(900, 0.75, 1)")
        page.wait_for_function("() => recordings.length === 3")
        failed, retried, over = map(bytes, page.evaluate("Promise.all(recordings)"))
    assert failed == retried
    assert (seconds_at(300, over) > 0.18, seconds_at(900, over) > 0.8) == (True, True)


def test_a_cloud_recording_without_a_price_is_charged_at_the_assumed_one(served, server, question):
    user = served.user()
    assert transcribe(user, question).is_success
    (group,) = user.read("/api/usage/report", by="model")["groups"]
    assert group["name"] == "ears (transcription)"
    assert group["dollars"] == pytest.approx(opened(question)[1] / 60 * 0.02, rel=0.02)


def test_a_server_gets_the_original_recording_once_and_never_silence(served, server, question):
    user, webm = served.user(), recorded(question, "webm", "libopus", live="1")
    assert transcribe(user, webm, language="de").json() == {"text": "Heard by the server."}
    ((headers, fields),) = server.heard
    assert headers["authorization"] == "Bearer key-of-the-speech-server"
    sent = {"model": "ears", "language": "de", "response_format": "json"}
    assert fields == sent | {"file": webm, "name": "recording.webm"}

    assert "is silent" in error_of(transcribe(user, wav(np.zeros(RATE))), 400)
    server.replies += [Response(status_code=401), Response("<html>")]
    assert "speech.transcription.api_key" in error_of(transcribe(user, webm), 502)
    assert "not a transcript" in error_of(transcribe(user, webm), 502)
    assert len(server.heard) == 3
    assert not [path for path in served.home.glob("models/*") if path.is_dir()]


def test_each_format_of_a_transcript(served, server, question):
    timed = '{"text": "A <b>", "segments": [{"start": 0.5, "end": 3661.25, "text": " A <b>"}]}'
    server.replies += [Response(timed)] * 4
    with client_of(served.user()) as client:

        def heard(**options):
            return client.audio.transcriptions.create(model="default", file=question, **options)

        assert heard(response_format="text") == "A <b>\n"
        assert heard(response_format="srt") == "1\n00:00:00,500 --> 01:01:01,250\nA <b>\n\n"
        vtt = "WEBVTT\n\n00:00:00.500 --> 01:01:01.250\nA &lt;b&gt;\n\n"
        assert heard(response_format="vtt") == vtt
        assert list(heard(stream=True))[-1].text == "A <b>"


def test_each_format_of_speech_is_what_it_says(served, server):
    with client_of(served.user()) as client:

        def speak(kind):
            return client.audio.speech.create(
                model="default", voice="default", input="One. Two.", response_format=kind
            ).content

        for kind in ("mp3", "opus", "aac", "flac", "wav"):
            codec, seconds, _ = opened(speak(kind))
            assert codec == kind.replace("wav", "pcm_s16le")
            assert seconds == pytest.approx(0.5, abs=0.1)
        assert len(speak("pcm")) == RATE


def test_a_long_text_is_split_and_a_failure_is_never_a_shorter_file(served, server):
    user, text = served.user(), " ".join(f"word{number}" for number in range(1000))
    reply = user.post("/v1/audio/speech", json={"input": text})
    assert " ".join(body["input"] for _, body in server.said) == f"{text}."
    assert opened(reply.content)[1] == pytest.approx(len(server.said) / 4, abs=0.1)
    server.replies += [Response("{}"), None, Response(status_code=500)]
    assert "not audio" in error_of(user.post("/v1/audio/speech", json={"input": text}), 502)
    with pytest.raises(httpx.RemoteProtocolError):
        user.post("/v1/audio/speech", json={"input": text})
    assert "Speech broke off: The synthesis server answered HTTP 500" in served.output


def test_each_person_has_their_own_voice_and_needs_the_grant(served, server, question):
    one, other, guest = served.user(), served.user(), served.user("guests")
    one.patch("/api/me", json={"preferences": {"voice": "high"}})
    other.patch("/api/me", json={"preferences": {"voice": "withdrawn"}})
    for user, voice in [(one, "default"), (one, "nova"), (one, "low"), (other, "default")]:
        user.post("/v1/audio/speech", json={"input": "Hello.", "voice": voice})
    assert [body["voice"] for _, body in server.said] == ["high", "high", "low", "low"]
    assert "grant speech" in error_of(guest.post("/v1/audio/speech", json={"input": "A"}), 403)
    assert "grant speech" in error_of(transcribe(guest, question), 403)


def test_both_directions_take_turns_on_their_gpu(served, server, question):
    user = served.user()
    with ThreadPoolExecutor(4) as pool:
        work = [pool.submit(transcribe, user, question)]
        body = {"input": "One more. " * 10}
        work += [pool.submit(user.post, "/v1/audio/speech", json=body) for _ in range(3)]
    assert [done.result().status_code for done in work] == [200] * 4
    assert server.busiest == 1


def test_reading_begins_while_the_answer_streams_and_tells_what_waits(
    served, server, model, outside
):
    user, hold = served.user(), threading.Event()
    first = Reply("**One** moment. Here:\n```\nls\n```\nNow", [outside.reach("a")], hold=hold)
    run_id = user.say(model.script(first, use("ask_user", question="Which *room*?"), "Done."))
    with closing(narration(user, run_id)) as events:

        def sentences(count):
            return [next(events)[1]["text"] for _ in range(count)]

        _, opening = next(events)
        assert opening["text"] == "One moment."
        assert opened(base64.b64decode(opening["mp3"]))[0] == "mp3"
        hold.set()
        assert sentences(3) == ["Here:", "Now.", "An approval is waiting for you on the screen."]
        assert next(events)[1]["asks"] is False
        run = user.decide(user.run(run_id), "deny")
        assert (sentences(1), next(events)[1]["asks"]) == (["Which room?"], True)
    user.ask("The hall", run["chat_id"])
    rest = [data.get("text", name) for name, data in narration(user, run_id, after=opening["turn"])]
    assert rest == ["Done.", "end"]
    assert served.user().get(f"/api/runs/{run_id}/speech").status_code == 404


def test_nothing_of_a_local_only_chat_goes_to_the_cloud(served, server, model, question):
    user, hold = served.user(), threading.Event()
    chat = user.chat()
    run_id = user.say(model.script(Reply("Harmless. The code is 4711", hold=hold)), chat)
    with closing(narration(user, run_id)) as events:
        assert next(events)[1]["text"] == "Harmless."
        secret = user.upload("code.txt", b"4711", data_class="local-only")["id"]
        user.act(f"/api/chats/{chat}/messages", text="And this.", files=[secret])
        hold.set()
        ((name, data),) = events
    assert (name, "local-only" in data["message"]) == ("failure", True)

    user.rest(run_id)
    project = user.act("/api/projects", name="Papers")["id"]
    assert user.patch(f"/api/chats/{chat}", json={"project_id": project}).is_success
    assert "local-only" in error_of(user.get(f"/api/runs/{run_id}/speech"), 403)
    for source in ({"chat_id": chat}, {"project_id": project}, {"data_class": "local-only"}):
        assert "local-only" in user.read("/api/speech", **source)["cannot_hear"]
        assert "local-only" in error_of(transcribe(user, question, **source), 403)
        refused = user.post("/v1/audio/speech", json={"input": "4711"} | source)
        assert "local-only" in error_of(refused, 403)
    assert (server.heard, [body["input"] for _, body in server.said]) == ([], ["Harmless."])


def test_the_doctor_speaks_and_listens(served, server, question):
    server.replies.append(Response(question))
    assert 'heard as "Heard by the server."' in served.run("doctor", "--all").stdout
