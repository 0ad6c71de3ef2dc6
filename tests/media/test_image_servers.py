"""Other settings of the image server: in the cloud, by address, on a shared GPU, and none."""

import asyncio
import base64
import tomllib

import aiohttp
import pytest
from aiohttp import web
from PIL import Image
from pydantic import ValidationError

from freehold.accounts import groups, people
from freehold.errors import FreeholdError
from freehold.labels import Labels
from freehold.media.fees import Payer
from freehold.media.gpus import Gpus
from freehold.media.images.orders import ImageRequest, source_of
from freehold.media.images.studio import MAX_JOBS, ImageService
from freehold.settings.images import ImageSettings
from freehold.settings.models import CloudSettings
from freehold.store.migrate import open_database
from freehold.vault import Vault
from tests.support.images import (
    BLUE,
    GREEN,
    RED,
    WORKFLOWS,
    Comfy,
    Painter,
    Served,
    equip,
    opened,
    picture,
    saved,
)
from tests.support.installation import error_of, free_port
from tests.support.model import use
from tests.support.photos import HEIC, on_its_side, red_above_blue, size_if_upright_and_bare

pytestmark = pytest.mark.xdist_group("image-servers")

HERON = ImageRequest("A heron", Labels())


@pytest.fixture(scope="module")
def painter(keep):
    return keep(Painter())


@pytest.fixture(scope="module")
def comfy(keep):
    return keep(Comfy())


@pytest.fixture(scope="module")
def cloud(install_for_module, painter):
    port = free_port()
    site = install_for_module(
        f'[images]\nkind = "openai"\nurl = "{painter.url}/v1"\nlocation = "cloud"\n'
        f'model = "brush"\napi_key = {{ file = "key" }}\ninputs_from = "http://127.0.0.1:{port}"\n'
    )
    site.port = port
    site.write("key", Painter.KEY)
    return equip(site).start()


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    """Run `work(studio, make)` with a studio of these settings."""
    home = tmp_path_factory.mktemp("studio")
    (home / "generate.json").write_text(WORKFLOWS["generate"])
    (home / "invert.json").write_text(WORKFLOWS["invert"])
    (home / "key").write_text(Painter.KEY)
    with open_database(home, None) as database:
        with database.writing() as tx:
            groups.put(tx, "members", ["images"])
            payer = Payer(people.add(tx, "owner"), CloudSettings())

        async def run(work, gpus=None, **settings):
            parts = home, ImageSettings(**settings), Vault(home, database, None), gpus or Gpus({})
            one = ImageService(*parts)
            try:
                return await work(one, lambda order=HERON: one.make(None, payer, order, _ignore))
            finally:
                await one.close()

        yield lambda *given, **settings: asyncio.run(run(*given, **settings))


def _ignore(text, share):
    pass


def test_a_cloud_edit_waits_for_approval_and_its_inputs_go_by_signed_address(cloud, model, painter):
    user, sent = cloud.user(), len(painter.requests)
    inputs = [picture(RED), picture(BLUE), saved(Image.new("I;16", (1300, 1300), 0x8000))]
    ids = [user.upload("a.png", content)["id"] for content in inputs]
    script = model.script(use("image", prompt="Merge", images=ids), "Done.")
    run = user.ask(script, user.chat(agent="artist"))
    sheet = opened(base64.b64decode(run["pending"][0]["picture"].partition(",")[2]))
    assert sheet.getpixel((160, 160))[0] > 240 < sheet.getpixel((480, 160))[2]
    assert sheet.getpixel((800, 160)) == (128, 128, 128)
    assert len(painter.requests) == sent

    assert user.decide(run, "approve")["labels"]["untrusted"]
    request = painter.requests[-1]
    assert (request["model"], request["inputs"]) == ("brush", inputs)
    assert all("/api/signed/" in image["image_url"] for image in request["images"])
    assert user.read("/api/files", q="merge")["items"][0]["recipe"]["model"] == "brush"

    form = {"files": {"image": ("up.png", picture(GREEN))}, "data": {"prompt": "x", "n": 2}}
    assert user.post("/v1/images/edits", **form).is_success
    assert painter.requests[-1]["inputs"] == [picture(GREEN)]
    assert len(user.read("/api/files", q="up.png")["items"]) == 1

    photos = HEIC, on_its_side(red_above_blue())
    named = [{"file_id": user.upload("IMG_1", photo)["id"]} for photo in photos]
    user.act("/v1/images/edits", prompt="x", images=named)
    assert [*map(size_if_upright_and_bare, painter.requests[-1]["inputs"])] == [(64, 128)] * 2


def test_nothing_local_only_reaches_the_cloud(cloud, model, painter):
    user, sent = cloud.user(), len(painter.requests)
    kept = user.upload("scan.png", picture(), data_class="local-only")["id"]
    for images, data_class in (([kept], "private"), ([], "local-only")):
        script = model.script(use("image", prompt="x", images=images), "Done.")
        assert user.ask(script, user.chat(agent="artist", data_class=data_class))["state"] == "done"
        assert "local-only" in script.results[0]
    asked = {"prompt": "x", "images": [{"file_id": kept}]}
    assert "local-only" in error_of(user.post("/v1/images/edits", json=asked), 403)
    assert len(painter.requests) == sent


def test_a_copy_under_another_name_stays_home_once_its_original_is_local_only(
    cloud, model, painter
):
    user, sent = cloud.user(), len(painter.requests)
    kept, chat = user.upload("scan.png", picture())["id"], user.chat(agent="artist")
    user.ask(model.script(use("library", action="fetch", id=kept, path="a.png"), "Done."), chat)
    user.patch(f"/api/files/{kept}", json={"data_class": "local-only"})
    script = model.script(use("image", prompt="x", images=["a.png"]), "Done.")
    assert user.ask(script, chat)["state"] == "done"
    assert "local-only" in script.results[-1]
    assert len(painter.requests) == sent


def test_a_refusal_does_not_tell_a_chat_the_name_of_a_file_above_its_labels(cloud, model):
    user = cloud.user()
    for content in (picture(), b"<html>"):
        kept = user.upload("biopsy.png", content, data_class="local-only")["id"]
        script = model.script(use("image", prompt="x", images=[kept]), "Done.")
        assert user.ask(script, user.chat(agent="artist"))["labels"]["data_class"] == "private"
        assert "biopsy" not in script.results[0]
        assert kept in script.results[0]


def test_an_animation_is_refused_before_comfyui_works_on_every_frame(studio, comfy):
    async def work(studio, make):
        frames = [Image.new("L", (64, 64), shade) for shade in range(5)]
        moving = saved(frames[0], "gif", save_all=True, append_images=frames[1:])
        await make(ImageRequest("x", Labels(), [await source_of("cat.gif", moving)]))

    jobs = len(comfy.jobs)
    with pytest.raises(FreeholdError, match=r"cat\.gif is an animation of 5 frames"):
        studio(work, url=comfy.url, workflows=["invert.json"])
    assert len(comfy.jobs) == jobs


def test_the_socket_for_progress_follows_no_redirect(studio, keep):
    async def redirect(request):
        raise web.HTTPFound("/elsewhere")

    async def elsewhere(request):
        reached.append(request.path)
        return web.Response()

    async def work(studio, make):
        with pytest.raises((FreeholdError, aiohttp.ClientError)):
            await studio._client.listen("/ws")

    reached = []
    server = keep(Served([web.get("/ws", redirect), web.get("/elsewhere", elsewhere)]))
    studio(work, url=server.url, workflows=["generate.json"])
    assert not reached


def test_a_compatible_server_gets_uploads_in_order_and_its_faults_are_told(studio, painter):
    async def work(studio, make):
        sources = [await source_of("a", picture(colour)) for colour in (GREEN, RED)]
        await make(ImageRequest("Merge", Labels(), sources))
        inputs = [picture(GREEN), picture(RED)]
        assert painter.requests[-1] == {"prompt": "Merge", "steps": "8", "inputs": inputs}
        with pytest.raises(FreeholdError, match="cannot be sent local-only"):
            await make(ImageRequest("x", Labels(data_class="local-only")))

        painter.next = 200, {"data": [{"url": f"{painter.url}/kept.png"}]}
        assert (await make()).pictures[0].content == picture(GREEN)
        elsewhere = painter.url.replace("127.0.0.1", "localhost")
        for message, painter.next in {
            "on another host": (200, {"data": [{"url": f"{elsewhere}/kept.png"}]}),
            "sent is not a PNG": (200, {"data": [{"b64_json": "PGh0bWw+"}]}),
            "reply cannot be read": (200, ["what"]),
            "HTTP 400: Not allowed for": (400, {"error": {"message": f"Not allowed for {key}"}}),
        }.items():
            with pytest.raises(FreeholdError, match=message) as raised:
                await make()
            assert key not in str(raised.value)

    key, server = Painter.KEY, {"kind": "openai", "url": f"{painter.url}/v1", "location": "cloud"}
    studio(work, **server, api_key={"file": "key"}, parameters={"steps": 8})
    with pytest.raises(FreeholdError, match="refused the key"):
        studio(lambda studio, make: make(), **server)


def test_a_job_that_takes_too_long_is_interrupted(studio, comfy):
    comfy.going.clear()
    with pytest.raises(FreeholdError, match=r"did not finish in 0\.5 seconds"):
        studio(lambda studio, make: make(), url=comfy.url, workflows=["generate.json"], timeout=0.5)
    comfy.going.set()
    assert comfy.running == comfy.pending == []
    assert comfy.interrupted == [job[1] for job in comfy.jobs[-1:]]


def test_jobs_wait_for_a_shared_gpu_and_too_many_are_refused(studio, comfy):
    async def work(studio, make):
        before = len(comfy.jobs)
        async with gpus.lock_for("card")():
            waiting = [asyncio.create_task(make()) for _ in range(MAX_JOBS)]
            await studio.check()
            assert len(comfy.jobs) == before + 1  # The check's own.
            with pytest.raises(FreeholdError, match="which is the limit"):
                await make()
            for task in waiting[1:]:
                task.cancel()
        assert (await waiting[0]).pictures[0].width == 64

    gpus = Gpus({"card": 1})
    studio(work, gpus, url=comfy.url, workflows=["generate.json"], gpu="card", size="64x64")


def test_the_doctor_makes_an_image_and_finds_a_missing_model(studio, comfy, monkeypatch):
    def check(**settings):
        return studio(lambda studio, make: studio.check(), **settings)

    assert check() is None
    assert "made a test image" in check(url=comfy.url, workflows=["generate.json"])
    monkeypatch.setattr(comfy, "models", [])
    with pytest.raises(FreeholdError, match="does not have sd_xl_base"):
        check(url=comfy.url, workflows=["generate.json"])


def test_without_a_server_chat_goes_on_and_says_what_to_set_up(install, model):
    user = equip(install()).start().user()
    script = model.script(use("image", prompt="A heron"), "I cannot.")
    assert user.ask(script, user.chat(agent="artist"))["answer"] == "I cannot."
    said = error_of(user.post("/v1/images/generations", json={"prompt": "x"}), 404)
    assert "Settings, Images" in said
    assert said in script.results[0]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('url = "http://gpu.example"\nworkflows = ["a"]', "location is required"),
        ('url = "http://localhost"', "ComfyUI needs workflows"),
        ('url = "http://localhost"\nworkflows = ["a"]\nmodel = "b"', "model goes with kind"),
        ('workflows = ["a"]', "workflows goes with url"),
    ],
)
def test_incomplete_settings_are_refused(table, message):
    with pytest.raises(ValidationError, match=message):
        ImageSettings.model_validate(tomllib.loads(table))
