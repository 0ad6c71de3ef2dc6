"""Images through ComfyUI, from a chat and from `/v1`, on one installation."""

import base64
import hashlib
import json
import re
import socket

import httpx
import openai
import pytest
from fastapi import FastAPI, Response
from PIL import Image, ImageOps

from tests.support.images import (
    BLUE,
    GREEN,
    RED,
    WORKFLOWS,
    Comfy,
    bomb,
    comfy_table,
    equip,
    node,
    opened,
    picture,
    workflow,
)
from tests.support.installation import error_of, eventually
from tests.support.model import call, calls, shell, use
from tests.support.photos import HEIC, saved, shown_in, size_if_upright_and_bare
from tests.support.serving import Serving
from tests.support.tasks import REPORT, submit

pytestmark = pytest.mark.xdist_group("images")

CYAN = (0, 255, 255)
MASKED = """@id("masked") @redact("[0-9]+")
forbid (principal, action, resource == Tool::"door__look")
when { context.arguments has at && context.arguments.at == "desk" };
"""

door = FastAPI()


@door.get("/look", operation_id="look")
def look(at: str):
    return Response(b"<html>" if at == "junk" else picture(GREEN), media_type="image/jpeg")


@pytest.fixture(scope="module")
def server(keep):
    return keep(Comfy())


@pytest.fixture
def comfy(server):
    yield server
    server.going.set()
    eventually(lambda: not server.running and not server.pending)


@pytest.fixture(scope="module")
def site(install_for_module, keep, server):
    at = keep(Serving(lambda: door)).url
    settings = comfy_table(server.url, [*WORKFLOWS, "draft"], 'size = "256x256"')
    settings += f'[openapi.door]\nurl = "{at}"\n'
    settings += 'groups = ["members"]\nread_only = ["look"]\n'
    site = equip(install_for_module(settings))
    site.write("workflows/draft.json", WORKFLOWS["plain"])
    site.write("policies/masked.cedar", MASKED)
    return site.start()


@pytest.fixture
def user(site):
    return site.user()


@pytest.fixture
def client(site, user):
    with openai.OpenAI(base_url=f"{site.url}/v1", api_key=user.key, max_retries=0) as client:
        yield client


def results(user, model, *wanted, **choices):
    script = model.script(calls(*wanted), "Done.")
    run = user.ask(script, user.chat(agent="artist", **choices))
    assert run["state"] == "done", run
    return script.results


def made(user, result):
    """The record and the image that a result links to."""
    link = re.search(r"!\[.*\]\((\S+)/content\)", result)
    assert link, result
    return user.read(link[1]), opened(user.get(f"{link[1]}/content").content)


def begin(user, model):
    script = model.script(use("image", prompt="A heron"), "Done.")
    return user.say(script, user.chat(agent="artist"))


def shows(user, run_id, text):
    return eventually(lambda: (user.run(run_id)["progress"] or {}).get("text") == text)


def test_an_upload_is_found_edited_and_published_in_a_later_chat(site, model, user):
    original = picture(RED)
    uploaded = user.upload("barn door.png", original)

    def last(request, pattern):
        return re.search(pattern, request["messages"][-1]["content"])[1]

    script = model.script(
        use("library", action="list", title="barn"),
        lambda request: use(
            "image", prompt="Invert the door", images=[last(request, r"(\w+) barn")]
        ),
        lambda request: use(
            "library", action="publish", path=last(request, r"at (\S+):"), shared=True
        ),
        "Published.",
    )
    run = user.ask(script, user.chat(agent="artist"))
    assert [decision["tool"] for decision in run["pending"]] == ["library"]
    assert user.decide(run, "approve")["answer"] == "Published."

    file, image = made(user, script.results[1])
    assert (file["name"], image.getpixel((0, 0))) == ("Invert the door.png", CYAN)
    assert (file["data_class"], file["untrusted"], file["space"]) == ("private", True, "private")
    assert file["recipe"] == {
        "workflow": "invert",
        "digest": hashlib.sha256((site.home / "workflows/invert.json").read_bytes()).hexdigest(),
        "model": None,
        "seed": None,
        "inputs": [uploaded["sha256"]],
    }
    shared = site.user().read("/api/files", space="shared")["items"]
    assert [one["sha256"] for one in shared] == [file["sha256"]]
    assert user.get(f"/api/files/{uploaded['id']}/content").content == original


def test_inputs_keep_their_order_and_the_result_takes_their_highest_class(model, user, comfy):
    blue = user.upload("secret plan.png", picture(BLUE), data_class="local-only")
    red, green = user.upload("r.png", picture(RED)), user.upload("g.png", picture(GREEN))
    named = [f"files/{green['id'][-6:]}/g.png", blue["id"], f"/api/files/{red['id']}/content"]
    script = model.script(use("image", prompt="In a row", images=named), "Done.")
    chat = user.chat(agent="artist")
    sent = user.act(f"/api/chats/{chat}/messages", text=script.text, files=[green["id"]])
    assert user.rest(sent["run_id"])["labels"]["data_class"] == "local-only"
    file, image = made(user, script.results[0])
    assert [image.getpixel((x, 0)) for x in (0, 64, 128)] == [GREEN, BLUE, RED]
    assert file["data_class"] == "local-only"
    assert "secret" not in str([*comfy.files])


def test_a_prompt_stays_text_and_sizes_and_seeds_are_numbers(model, user, comfy):
    prompt = 'a "sign" \\ {{seed}} \\1 ", "x": "] [é'
    exif = Image.Exif()
    exif[0x0112] = 6  # Taken with the camera on its side.
    photo = user.upload("IMG_1.PNG", picture(size=(800, 200), kind="jpeg", exif=exif))
    first, second = results(
        user,
        model,
        call("image", prompt=prompt, size="128 X 64", seed=7),
        call("image", prompt="At dusk", images=[photo["id"]], workflow="edit"),
    )
    graph = comfy.jobs[-2][2]
    assert (graph["wanted"]["inputs"]["text"], graph["sampler"]["inputs"]["seed"]) == (prompt, 7)
    file, image = made(user, first)
    assert (image.size, file["recipe"]["seed"], file["untrusted"]) == ((128, 64), 7, False)
    assert made(user, second)[1].size == (128, 512)
    assert not {job[1] for job in comfy.jobs[-2:]} & {*comfy.history}


def test_stop_withdraws_its_own_job_whether_it_waits_or_runs(site, model, user, comfy):
    comfy.going.clear()
    other, before = site.user(), len(comfy.interrupted)
    first = begin(other, model)
    shows(other, first, "Step 2 of 4")
    second = begin(user, model)
    shows(user, second, "In the queue, behind 1 job")
    third = begin(user, model)
    progress = next(data for name, data, _ in user.events(third) if name == "progress")
    assert progress["share"] is None
    shows(user, third, "In the queue, behind 2 jobs")

    user.act(f"/api/runs/{second}/cancel")
    shows(user, third, "In the queue, behind 1 job")
    assert other.run(first)["progress"] == {"text": "Step 2 of 4", "share": 0.5}
    other.act(f"/api/runs/{first}/cancel")
    shows(user, third, "Step 2 of 4")
    comfy.going.set()
    run = user.rest(third)
    assert (run["messages"][1]["calls"][0]["status"], run["progress"]) == ("ok", None)
    assert comfy.interrupted[before:] == [comfy.jobs[-3][1]]
    assert [len(one.read("/api/files", space="private")["items"]) for one in (other, user)] == [
        0,
        1,
    ]


def test_a_client_that_goes_away_takes_its_job_with_it(site, user, comfy):
    comfy.going.clear()
    body = json.dumps({"prompt": "A heron"})
    with socket.create_connection(("127.0.0.1", int(site.port))) as connection:
        head = f"Host: localhost\r\nAuthorization: Bearer {user.key}\r\nContent-Length: {len(body)}"
        head += "\r\nContent-Type: application/json"
        connection.sendall(f"POST /v1/images/generations HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        job = eventually(lambda: comfy.running)[0][1]
    eventually(lambda: job in comfy.interrupted)


def test_bad_input_gets_a_specific_message_and_reaches_no_server(site, model, user, comfy):
    def edit(name, content, owner=user):
        return call("image", prompt="x", images=[owner.upload(name, content)["id"]])

    good, jobs = user.upload("good.png", picture())["id"], len(comfy.jobs)
    expected = {
        "is not a PNG, JPEG, WebP or GIF image": edit("page.png", b"<html>"),
        "is a damaged image": edit("cut.png", picture(size=(500, 500))[:200]),
        "is over the limit of 64 million pixels": edit("big.png", bomb(9000)),
        "over the limit of 64 million pixels": edit("vast.png", bomb(100_000)),
        "is neither a library id nor a file": edit("theirs.png", picture(), site.user()),
        "No workflow takes 2 input images": call("image", prompt="x", images=[good] * 2),
        "images: List should have at most 3": call("image", prompt="x", images=[good] * 4),
        "size: must be like 1024x768": call("image", prompt="x", size="9999x9999"),
        "give one of: generate, invert": call("image", prompt="x", workflow="../x"),
    }
    for message, result in zip(expected, results(user, model, *expected.values()), strict=True):
        assert message in result
    assert len(comfy.jobs) == jobs


def test_a_phones_photo_reaches_the_image_server_upright_and_bare(model, user):
    user.upload("original.heic", HEIC, data_class="local-only")
    script = model.script(
        shell(f"echo {base64.b64encode(HEIC).decode()} | base64 -d > door"),
        use("image", prompt="As it is", images=["door"], workflow="invert"),
        "Done.",
    )
    user.ask(script, user.chat(agent="artist"))
    file, image = made(user, script.results[1])
    assert size_if_upright_and_bare(saved(ImageOps.invert(image.convert("RGB")), "PNG")) == (
        64,
        128,
    )
    assert file["recipe"]["inputs"] == [hashlib.sha256(HEIC).hexdigest()]
    assert file["data_class"] == "local-only"


def test_read_file_shows_only_real_images_as_what_they_are(model, user):
    jpeg = base64.b64encode(picture(kind="jpeg")).decode()
    script = model.script(
        shell(f"echo '<html>Gone</html>' > a.png; echo {jpeg} | base64 -d > b.png"),
        calls(call("read_file", path="a.png"), call("read_file", path="b.png")),
        "Done.",
    )
    user.ask(script, user.chat(agent="artist"))
    assert "Gone" in script.results[1]
    assert len(shown_in(script.requests[-1])) == 1
    assert f"data:image/jpeg;base64,{jpeg}" in str(script.requests[-1])


@pytest.mark.parametrize(
    ("draft", "message"),
    [
        (
            WORKFLOWS["generate"].replace("sd_xl_base_1.0", "absent"),
            "ComfyUI does not have absent.safetensors, which the workflow draft gives",
        ),
        (workflow(node("Sparkle")), "node Sparkle does not exist"),
        (WORKFLOWS["generate"].replace("{{prompt}}", "too much"), "KSampler: Allocation on device"),
        (WORKFLOWS["generate"].replace("SaveImage", "VAEDecode"), "It needs a SaveImage node"),
        (WORKFLOWS["generate"].replace("{{prompt}}", "{{promt}}"), "the unknown mark promt"),
        (WORKFLOWS["generate"].replace('"{{seed}}"', "{{seed}}"), "Put each mark in quotes"),
        (WORKFLOWS["invert"].replace("image1", "image2"), "none for image1"),
        ('{"nodes": [], "links": []}', "use Export (API)"),
    ],
    ids=["model", "node", "memory", "output", "mark", "quotes", "order", "format"],
)
def test_a_faulty_workflow_says_what_is_wrong(site, client, draft, message):
    site.write("workflows/draft.json", draft)
    try:
        with pytest.raises(openai.InternalServerError, match=re.escape(message)):
            client.images.generate(prompt="x", model="draft")
    finally:
        site.write("workflows/draft.json", WORKFLOWS["plain"])


def test_chat_goes_on_while_the_server_is_down(model, user, comfy):
    comfy.stop()
    try:
        assert "cannot be reached" in results(user, model, call("image", prompt="x"))[0]
    finally:
        comfy.start()


def test_a_task_outwaits_the_server_and_its_model_never_hears_of_it(model, user, comfy):
    script, jobs = model.script(use("image", prompt="A kite"), REPORT), len(comfy.jobs)
    comfy.stop()
    try:
        task = submit(user, script, agent="artist")
        reason = eventually(lambda: user.run(task["run_id"])["deferred"])
        assert "The image server cannot be reached" in reason
    finally:
        comfy.start()
    assert made(user, eventually(lambda: script.results)[0])[0]["name"] == "A kite.png"
    assert len(comfy.jobs) == jobs + 1


def test_comfyui_is_left_no_picture_and_no_prompt_and_a_result_holds_no_prompt(client, comfy):
    comfy.files.clear()
    results = [
        client.images.generate(prompt="A rash", extra_body={"seed": 3}),
        client.images.generate(prompt="A rash", extra_body={"seed": 3}),
        client.images.edit(prompt="A rash", image=("arm.png", picture()), model="edit"),
    ]
    contents = [base64.b64decode(result.data[0].b64_json) for result in results]
    assert [opened(content).width for content in contents] == [256, 256, 64]
    left = [(kind, opened(content).size) for (kind, _), content in comfy.files.items()]
    assert (left, comfy.history) == ([("temp", (1, 1))] * 4, {})
    assert b"rash" not in b"".join([*contents, *comfy.files.values()])


def test_it_works_behind_a_proxy_without_websockets(client, comfy):
    comfy.has_sockets = False
    try:
        assert client.images.generate(prompt="x", model="plain").data[0].b64_json
    finally:
        comfy.has_sockets = True


def test_a_tool_servers_images_are_verified_and_archived_unless_policy_hides_them(user, model):
    seen, junk, hidden = results(
        user, model, *(call("door__look", at=at) for at in ("step", "junk", "desk"))
    )
    file, image = made(user, seen)
    assert (file["name"], file["untrusted"], image.getpixel((0, 0))) == (
        "door look.png",
        True,
        GREEN,
    )
    assert "Image 1 is not a PNG, JPEG, WebP or GIF image" in junk
    assert "left out" in hidden
    assert user.read("/api/files", space="private")["items"] == [file]


def test_openais_client_generates_and_edits(user, client):
    two = client.images.generate(prompt="A heron", model="dall-e-3", n=2, size="64x128").data
    assert [opened(base64.b64decode(one.b64_json)).size for one in two] == [(64, 128)] * 2

    files = [("a.png", picture(colour)) for colour in (BLUE, RED, GREEN)]
    row = client.images.edit(prompt="A row", image=files, response_format="url").data[0]
    image = opened(httpx.get(row.url).content)
    assert [image.getpixel((x, 0)) for x in (0, 64, 128)] == [BLUE, RED, GREEN]

    inline = f"data:image/png;base64,{base64.b64encode(picture()).decode()}"
    for given in ({"image": files[1]}, {"images": [{"image_url": inline}]}):
        edited = client.images.edit(prompt="Inverted", **given).data[0]
        assert opened(base64.b64decode(edited.b64_json)).getpixel((0, 0)) == CYAN
    client.images.edit(prompt="Back", images=[{"file_id": edited.file_id}])
    names = [file["name"] for file in user.read("/api/files", space="private")["items"]]
    assert names == ["Back.png", *["Inverted.png"] * 2, "A row.png", *["A heron.png"] * 2]

    user.patch(f"/api/files/{row.file_id}", json={"data_class": "local-only"})
    assert "local-only" in error_of(httpx.get(row.url), 403)


def test_the_routes_refuse_what_they_cannot_do(site, user, client):
    png = ("a.png", picture())
    for message, given in {
        "a.png is not a PNG": {"image": ("a.png", b"GIF")},
        "from 1 to 3 images": {"image": [png] * 4},
        "mask: it is not supported": {"image": png, "mask": png},
        "No other address is fetched": {"images": [{"image_url": f"{site.url}/healthz"}]},
        "n: Input should be less": {"image": png, "n": 5},
    }.items():
        with pytest.raises(openai.BadRequestError, match=message):
            client.images.edit(prompt="x", **given)

    path = "/v1/images/generations"
    narrow = site.client(user.act("/api/keys", name="Narrow", scopes=["openai"])["key"])
    assert [*narrow.act(path, prompt="x")["data"][0]] == ["b64_json"]
    asked = {"prompt": "x", "response_format": "url"}
    assert "grant library" in error_of(narrow.post(path, json=asked), 403)
    site.user(admin=True).put("/api/admin/groups/readers", json={"grants": ["library"]})
    assert "grant images" in error_of(site.user("readers").post(path, json=asked), 403)
