"""The SGLang recipes, with a stand-in for the program. The real one needs a GPU."""

import json
import sys
from pathlib import Path

import psutil

from tests.support.installation import eventually

STAND_IN = """
import json, os, subprocess, sys
from aiohttp import web

if sys.argv[1] == "version":
    sys.exit(print("sglang version: 1.0.1"))
flags = json.load(open(sys.argv[sys.argv.index("--config") + 1]))
worker = subprocess.Popen(["sleep", "600"])
seen = {"flags": flags, "words": sys.argv, "environment": dict(os.environ), "worker": worker.pid}
json.dump(seen, open(f"{os.environ['FREEHOLD_HOME']}/{flags['served-model-name']}.seen", "w"))

async def answer(request):
    if request.path == "/v1/chat/completions":
        assert request.headers["Authorization"] == f"Bearer {flags['api-key']}"
        chunks = [{"choices": [{"delta": {"content": "Hello."}, "finish_reason": "stop"}]}]
        if (await request.json()).get("return_cached_tokens_details"):
            hits = {"device": 64, "host": 128, "storage": 256, "storage_backend": "nixl"}
            chunks.append({"choices": [], "sglext": {"cached_tokens_details": hits}})
        text = "".join(f"data: {json.dumps(chunk)}\\n\\n" for chunk in chunks)
        return web.Response(text=text, content_type="text/event-stream")
    card = {"id": "x", "owned_by": "sglang", "max_model_len": flags["context-length"]}
    return web.json_response({"data": [card]})

app = web.Application()
app.router.add_route("*", "/{path:.*}", answer)
web.run_app(app, host=flags["host"], port=flags["port"])
"""
SETTINGS = """
[artifacts.big]
path = "big"
[artifacts.little]
path = "little"
[profiles.mtp]
engine = "sglang"
program = "./sglang"
artifact = "big"
speculation = "mtp"
token_map = "map.pt"
[profiles.drafted]
engine = "sglang"
program = "./sglang"
artifact = "big"
speculation = "draft"
draft = "little"
flags = { hicache-size = 8 }
"""


def test_the_recipes_launch_report_cache_hits_and_keep_a_folder_for_each_representation(install):
    freehold = install(SETTINGS)
    config = {
        "text_config": {"max_position_embeddings": 262144, "rope_parameters": {"rope_theta": 7}}
    }
    files = {
        "big/config.json": json.dumps(config),
        "big/model.safetensors": "1",
        "little/config.json": json.dumps(config),
    }
    for name, text in (files | {"map.pt": "3", "sglang": f"#!{sys.executable}{STAND_IN}"}).items():
        freehold.write(name, text)
    (freehold.home / "sglang").chmod(0o755)
    user = freehold.start().user(admin=True)

    def launch(name):
        user.act(f"/api/models/{name}/stop")
        run = user.ask("Hi", user.chat(model=name))
        assert (run["error"], run["context"]["window"]) == (None, 524288)
        seen = json.loads((freehold.home / f"{name}.seen").read_text())
        return seen | {
            "run": run,
            "folder": seen["environment"]["SGLANG_HICACHE_NIXL_BACKEND_STORAGE_DIR"],
        }

    mtp, drafted = launch("mtp"), launch("drafted")
    steps = user.read(f"/api/runs/{mtp['run']['id']}/timeline")["items"]
    assert [s["cache_hits"] for s in steps if s["kind"] == "model"] == [
        {"device": 64, "host": 128, "storage": 256}
    ]
    shown = (
        "speculative-algorithm",
        "speculative-token-map",
        "speculative-draft-model-path",
        "hicache-size",
    )
    assert [[seen["flags"].get(flag) for flag in shown] for seen in (mtp, drafted)] == [
        ["NEXTN", str(freehold.home / "map.pt"), None, 32],
        ["STANDALONE", None, str(freehold.home / "little"), 8],
    ]
    rope = json.loads(mtp["flags"]["json-model-override-args"])["text_config"]["rope_parameters"]
    assert (rope["rope_type"], rope["factor"], rope["rope_theta"]) == ("yarn", 2, 7)
    assert mtp["flags"]["api-key"] not in str(mtp["words"]) + user.get("/api/models/mtp").text
    eventually(
        lambda: (
            not psutil.pid_exists(mtp["worker"])
            or psutil.Process(mtp["worker"]).status() == "zombie"
        )
    )

    folders = [mtp["folder"], drafted["folder"], launch("mtp")["folder"]]
    for changed in ("big/model.safetensors", "map.pt"):
        freehold.write(changed, "4")
        folders.append(launch("mtp")["folder"])
    assert (folders[0], len({*folders})) == (folders[2], 4)
    assert all(Path(folder).is_dir() for folder in folders)

    # The pages of every configuration go with a chat, and the folders stay for SGLang to write in.
    pages = [Path(folder, "0a", "page") for folder in folders]
    for page in pages:
        page.parent.mkdir(exist_ok=True)
        page.write_text("What was said.")
    assert user.delete(f"/api/chats/{mtp['run']['chat_id']}").is_success
    assert [[*page.parent.iterdir()] for page in pages] == [[]] * len(pages)
    pages[-1].write_text("It was still being written.")
    eventually(lambda: not pages[-1].exists())
