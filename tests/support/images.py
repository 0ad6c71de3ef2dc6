"""Stand-ins for ComfyUI 0.3.64 and for OpenAI's image routes, behind real HTTP."""

import asyncio
import base64
import io
import json
import struct
import threading
import zlib
from pathlib import Path

import aiohttp
from aiohttp import web
from PIL import Image, ImageOps, PngImagePlugin

from freehold.accounts import groups

EXAMPLES = Path(__file__).parents[2] / "examples/workflows"
RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)
STEPS = 4
ARTIST = "---\ntools: [image, library, read_file, shell, '*__*']\n---\nMake images."


def picture(colour=RED, size=(64, 64), kind="png", **options):
    return saved(Image.new("RGB", size, colour), kind, **options)


def saved(image, kind="png", **options):
    image.save(content := io.BytesIO(), kind, **options)
    return content.getvalue()


def opened(content):
    return Image.open(io.BytesIO(content)).convert("RGB")


def bomb(side):
    """A small PNG whose header claims to be huge."""
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    whole = picture()
    return whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:]


def node(kind, /, **inputs):
    return {"class_type": kind, "inputs": inputs}


def workflow(*nodes):
    """Nodes are numbered from 1, and the last one's image is saved."""
    save = node("SaveImage", images=[str(len(nodes)), 0], filename_prefix="test")
    return json.dumps({str(n): one for n, one in enumerate([*nodes, save], 1)})


def stitched(left, right):
    sides = {"image1": [left, 0], "image2": [right, 0], "direction": "right"}
    return node("ImageStitch", **sides, match_image_size=True, spacing_width=0, spacing_color="red")


#: But for the example, these need no model, and run on the real ComfyUI as they are.
WORKFLOWS = {
    "generate": (EXAMPLES / "generate.json").read_text(),
    "invert": workflow(node("LoadImage", image="{{image1}}"), node("ImageInvert", image=["1", 0])),
    "row": workflow(
        *(node("LoadImage", image=f"{{{{image{n}}}}}") for n in (1, 2, 3)),
        stitched("1", "2"),
        stitched("4", "3"),
    ),
    "plain": workflow(
        node("EmptyImage", width="{{width}}", height="{{height}}", batch_size=1, color=255)
    ),
    "edit": (EXAMPLES / "edit.json").read_text(),
}


def equip(installation, workflows=WORKFLOWS):
    with installation.transaction() as tx:
        groups.put(tx, "members", [*groups.grants_of(tx, ["members"]), "images"])
    installation.write("agents/artist.md", ARTIST)
    for name, text in workflows.items():
        installation.write(f"workflows/{name}.json", text)
    return installation


def comfy_table(url, names=WORKFLOWS, extra=""):
    paths = json.dumps([f"workflows/{name}.json" for name in names])
    return f'[images]\nurl = "{url}"\nworkflows = {paths}\n{extra}\n'


class Served:
    def __init__(self, routes):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._routes, self._port = routes, 0
        self.start()
        self.url = f"http://127.0.0.1:{self._port}"

    def on_loop(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def start(self):
        async def start():
            app = web.Application(client_max_size=100 << 20)
            app.add_routes(self._routes)
            self._runner = web.AppRunner(app, shutdown_timeout=0.05)
            await self._runner.setup()
            await web.TCPSite(self._runner, "127.0.0.1", self._port).start()
            self._port = self._runner.addresses[0][1]

        self.on_loop(start())

    def stop(self):
        self.on_loop(self._runner.cleanup())

    def close(self):
        async def drain():
            for task in (others := asyncio.all_tasks() - {asyncio.current_task()}):
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)

        self.stop()
        self.on_loop(drain())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


class Interrupted(Exception):
    pass


class Comfy(Served):
    """One job runs at a time. Sampling stops halfway while `going` is clear."""

    KNOWN = (
        "CheckpointLoaderSimple",
        "CLIPTextEncode",
        "EmptyImage",
        "EmptyLatentImage",
        "ImageInvert",
        "ImageScale",
        "ImageStitch",
        "KSampler",
        "LoadImage",
        "PreviewImage",
        "SaveImage",
        "VAEDecode",
        "VAEEncode",
    )

    def __init__(self):
        self.models = ["sd_xl_base_1.0.safetensors"]
        self.going = threading.Event()
        self.going.set()
        self.running, self.pending, self.history = [], [], {}
        #: Every job that was accepted, and the ids of those that were interrupted.
        self.jobs, self.interrupted = [], []
        self.files = {}
        #: The file that each node wrote, by its graph. A repeated job writes nothing.
        self._cache = {}
        self.has_sockets = True
        self._sockets, self._interrupt, self._worker = {}, False, None
        posts = {"/prompt": self._prompt, "/upload/image": self._upload, "/queue": self._dequeue}
        posts |= {"/interrupt": self._stop_job, "/history": self._forget}
        gets = {"/ws": self._socket, "/queue": self._queue, "/history/{id}": self._history}
        gets |= {"/view": self._view, "/object_info/{kind}": self._info}
        gets |= {"/system_stats": self._stats}
        super().__init__(
            [*map(web.post, posts, posts.values()), *map(web.get, gets, gets.values())]
        )

    async def _stats(self, request):
        return web.json_response({"system": {"comfyui_version": "0.3.64"}, "devices": []})

    async def _info(self, request):
        kind = request.match_info["kind"]
        needs = {"ckpt_name": [self.models, {}]} if kind == "CheckpointLoaderSimple" else {}
        return web.json_response(
            {kind: {"input": {"required": needs}}} if kind in self.KNOWN else {}
        )

    async def _socket(self, request):
        if not self.has_sockets:
            raise web.HTTPBadRequest
        await (socket := web.WebSocketResponse()).prepare(request)
        self._sockets[request.query["clientId"]] = socket
        await self._tell("status", {}, request.query["clientId"])
        async for _ in socket:
            pass
        return socket

    async def _tell(self, kind, data, client=None):
        for name, socket in [*self._sockets.items()]:
            if client in (None, name) and not socket.closed:
                await socket.send_json({"type": kind, "data": data})

    async def _upload(self, request):
        form = await request.post()
        name, content = form["image"].filename, form["image"].file.read()
        kind, overwrites = form.get("type", "input"), form.get("overwrite") == "true"
        if not overwrites and self.files.get((kind, name), content) != content:
            name = name.replace(".", " (1).")
        self.files[kind, name] = content
        return web.json_response({"name": name, "subfolder": "", "type": kind})

    async def _view(self, request):
        if (key := (request.query["type"], request.query["filename"])) not in self.files:
            raise web.HTTPNotFound
        return web.Response(body=self.files[key], content_type="image/png")

    async def _prompt(self, request):
        body = await request.json()
        for key, one in body["prompt"].items():
            kind, model = one["class_type"], one["inputs"].get("ckpt_name")
            if kind not in self.KNOWN:
                said = f"Cannot execute because node {kind} does not exist."
                return self._refuse("invalid_prompt", said, {})
            if model and model not in self.models:
                fault = {"type": "value_not_in_list", "message": "Value not in list"}
                fault["details"] = f"ckpt_name: '{model}' not in {self.models}"
                fault["extra_info"] = {"input_name": "ckpt_name", "received_value": model}
                faults = {key: {"errors": [fault], "class_type": kind}}
                said = "Prompt outputs failed validation"
                return self._refuse("prompt_outputs_failed_validation", said, faults)
        job = [len(self.jobs), body["prompt_id"], body["prompt"], {"client_id": body["client_id"]}]
        self.jobs.append(job)
        self.pending.append(job)
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return web.json_response({"prompt_id": job[1], "number": job[0], "node_errors": {}})

    def _refuse(self, kind, message, faults):
        error = {"type": kind, "message": message, "details": "", "extra_info": {}}
        return web.json_response({"error": error, "node_errors": faults}, status=400)

    async def _queue(self, request):
        # The real list is a heap, and so in no useful order.
        return web.json_response(
            {"queue_running": self.running, "queue_pending": self.pending[::-1]}
        )

    async def _dequeue(self, request):
        gone = (await request.json())["delete"]
        self.pending = [job for job in self.pending if job[1] not in gone]
        await self._tell("status", {})
        return web.Response()

    async def _stop_job(self, request):
        """As versions before `prompt_id` do, it interrupts whatever is running."""
        self._interrupt = True
        return web.Response()

    async def _history(self, request):
        job = request.match_info["id"]
        return web.json_response({job: self.history[job]} if job in self.history else {})

    async def _forget(self, request):
        for job in (await request.json())["delete"]:
            self.history.pop(job, None)
        return web.Response()

    async def _work(self):
        while self.pending:
            self.running, self._interrupt = [job := self.pending.pop(0)], False
            await self._tell("status", {})
            outputs, messages = {}, []
            try:
                for key, one in job[2].items():
                    if kind := {"SaveImage": "output", "PreviewImage": "temp"}.get(
                        one["class_type"]
                    ):
                        name = await self._write(job, key, kind)
                        outputs[key] = {
                            "images": [{"filename": name, "subfolder": "", "type": kind}]
                        }
            except Interrupted:
                self.interrupted.append(job[1])
                messages = [["execution_interrupted", {"prompt_id": job[1]}]]
            except MemoryError as error:
                failure = {"node_type": "KSampler", "exception_message": f"{error}\n"}
                messages = [["execution_error", failure]]
            status = {"status_str": "error" if messages else "success", "completed": not messages}
            self.history[job[1]] = {"outputs": outputs, "status": status | {"messages": messages}}
            self.running = []
            await self._tell("status", {})

    async def _write(self, job, key, kind):
        if (signature := json.dumps([key, job[2]])) not in self._cache:
            (text := PngImagePlugin.PngInfo()).add_text("prompt", json.dumps(job[2]))
            name = f"test_{job[0]:05}_{key}.png"
            self.files[kind, name] = saved(await self._image(job, key), pnginfo=text)
            self._cache[signature] = name
        return self._cache[signature]

    async def _image(self, job, key):
        kind, given = job[2][key]["class_type"], job[2][key]["inputs"]
        links = ("images", "image", "image1", "image2", "samples", "pixels", "latent_image")
        before = [
            await self._image(job, given[name][0])
            for name in links
            if isinstance(given.get(name), list)
        ]
        match kind:
            case "EmptyImage" | "EmptyLatentImage":
                colour = tuple(given.get("color", 0x3A7D5C).to_bytes(3))
                return Image.new("RGB", (given["width"], given["height"]), colour)
            case "LoadImage":
                name = given["image"].removesuffix(" [temp]")
                return opened(self.files["input" if name == given["image"] else "temp", name])
            case "ImageInvert":
                return ImageOps.invert(before[0])
            case "ImageScale":
                return before[0].resize((given["width"], given["height"]))
            case "ImageStitch":
                row = Image.new("RGB", (before[0].width + before[1].width, before[0].height))
                row.paste(before[0])
                row.paste(before[1], (before[0].width, 0))
                return row
            case "KSampler":
                await self._sample(job, job[2][given["positive"][0]]["inputs"]["text"])
        return before[0]

    async def _sample(self, job, prompt):
        if prompt == "too much":
            raise MemoryError("Allocation on device")
        for step in range(1, STEPS + 1):
            while True:
                if self._interrupt:
                    raise Interrupted
                progress = {"value": step, "max": STEPS, "prompt_id": job[1], "node": "sampler"}
                await self._tell("progress", progress, job[3]["client_id"])
                if self.going.is_set() or step != STEPS // 2:
                    break
                await asyncio.sleep(0.05)


class Painter(Served):
    """It makes a blue image, or inverts the first that it is given."""

    KEY = "the-painters-own-key"

    def __init__(self):
        #: The fields of each request, with the bytes of its images under `inputs`.
        self.requests = []
        #: A status and a body, in place of the next image.
        self.next = None
        routes = [web.post("/v1/images/{what}", self._paint), web.get("/kept.png", self._kept)]
        super().__init__(routes)

    async def _kept(self, request):
        return web.Response(body=picture(GREEN))

    async def _paint(self, request):
        if request.headers.get("authorization") != f"Bearer {self.KEY}":
            return web.json_response({"error": {"message": "Incorrect API key"}}, status=401)
        if request.content_type == "application/json":
            fields, inputs = await request.json(), []
            async with aiohttp.ClientSession(raise_for_status=True) as http:
                for image in fields.get("images", []):
                    inputs.append(await (await http.get(image["image_url"])).read())
        else:
            form = await request.post()
            fields = {name: value for name, value in form.items() if isinstance(value, str)}
            parts = form.getall("image[]", None) or [form["image"]]
            inputs = [part.file.read() for part in parts]
        assert bool(inputs) == (request.match_info["what"] == "edits")
        self.requests.append(fields | {"inputs": inputs})
        if self.next:
            (status, body), self.next = self.next, None
            return web.json_response(body, status=status)
        made = saved(ImageOps.invert(opened(inputs[0]))) if inputs else picture(BLUE)
        return web.json_response({"data": [{"b64_json": base64.b64encode(made).decode()}]})
