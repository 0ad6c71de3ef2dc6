"""Cloud servers for images and speech: outages, spending caps, and what they learn of a photo."""

from PIL import Image
from starlette.responses import Response

from tests.support.images import RED, Painter, equip, opened, picture
from tests.support.installation import OVER, error_of, eventually, table
from tests.support.model import use
from tests.support.serving import Serving
from tests.support.sound import SpeechServer

GENERATE, SPEAK = "/v1/images/generations", "/v1/audio/speech"


def spent(user):
    groups = user.read("/api/usage/report", by="model")["groups"]
    return {group["name"]: group["dollars"] for group in groups if group["dollars"]}


def test_cloud_media_waits_out_an_outage_and_is_paid_for_once_within_the_caps(
    install, model, keep, new_database
):
    painter, voice = keep(Painter()), SpeechServer()
    speech = f'url = "{keep(Serving(voice.app)).url}/v1"\nlocation = "cloud"\n'
    speech += 'data_class = "private"\n'
    site = install(
        f"{table(model)}[cloud]\nperson_dollars = 0.8\n"
        f'[images]\nkind = "openai"\nurl = "{painter.url}/v1"\nlocation = "cloud"\n'
        'model = "brush"\napi_key = { file = "key" }\n'
        f'[speech.synthesis]\nmodel = "mouth"\nvoices = ["low"]\nprice = 10000\n{speech}',
        database=new_database(),
    )
    site.write("key", Painter.KEY)
    user = equip(site).start().user()

    # The approval outlasts the outage. A chat waits only once its model has tried again.
    script = model.script(use("image", prompt="A kite"), use("image", prompt="A kite"), "Done.")
    painter.stop()
    assert "cannot be reached" in error_of(user.post(GENERATE, json={"prompt": "x"}), 503)
    run = user.ask(script, user.chat(agent="artist"))
    assert "$0.25" in run["pending"][0]["preview"]
    run = user.decide(run, "approve")
    assert "cannot be reached" in script.results[0]
    assert "cannot be reached" in user.decide(run, "approve")["deferred"]
    assert spent(user) == {}
    painter.start()
    eventually(lambda: user.run(run["id"])["state"] in OVER)
    assert "Made" in script.results[-1]
    assert (len(painter.requests), spent(user)) == (1, {"brush (images)": 0.25})

    # A request that was turned away is free. One that may have been carried out is not.
    for status, answered, dollars in [(503, 503, 0.25), (400, 400, 0.25), (504, 502, 0.5)]:
        painter.next = status, {"error": {"message": "No"}}
        assert user.post(GENERATE, json={"prompt": "x"}).status_code == answered
        assert spent(user) == {"brush (images)": dollars}
    sent = len(painter.requests)
    assert "quota" in error_of(user.post(GENERATE, json={"prompt": "x", "n": 2}), 429)
    assert len(painter.requests) == sent

    exif = Image.Exif()
    exif[0x0112], exif[0x010E] = 6, "Taken at Elm Street"
    photo = picture(RED, (80, 64), "jpeg", exif=exif, comment="Elm Street")
    assert user.post("/v1/images/edits", files={"image": photo}, data={"prompt": "x"}).is_success
    (received,) = painter.requests[-1]["inputs"]
    assert (b"Elm" in received, opened(received).size) == (False, (64, 80))
    assert "$0.75 is used" in error_of(user.post(GENERATE, json={"prompt": "x"}), 429)

    assert "quota" in error_of(user.post(SPEAK, json={"input": "Hi. Go away."}), 429)
    assert voice.said == []
    voice.replies.append(Response(status_code=503))
    assert user.post(SPEAK, json={"input": "Help."}).status_code == 502
    assert user.post(SPEAK, json={"input": "Help."}).is_success
    assert spent(user) == {"brush (images)": 0.75, "mouth (synthesis)": 0.05}
    assert "quota" in user.read("/api/speech")["cannot_speak"]
