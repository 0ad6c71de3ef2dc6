"""An engine that cannot get its weights or start: what is waited for, and what fails at once."""

import sys
from contextlib import closing

from starlette.responses import Response

from tests.support.installation import OVER, eventually
from tests.support.pauses import without_pauses
from tests.support.serving import Serving

#: It stands in for llama-server. The file beside it says how its next start goes.
ENGINE = """
import json, os, pathlib, signal, sys
from http.server import BaseHTTPRequestHandler, HTTPServer

if "--port" not in sys.argv:
    sys.exit()
fate = pathlib.Path(sys.argv[0]).with_name("fate").read_text()
if fate == "killed":
    os.kill(os.getpid(), signal.SIGKILL)
if fate:
    sys.exit(fate)

class Engine(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path == "/health" else 404)
        self.end_headers()

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200 if self.path == "/v1/chat/completions" else 404)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        chunk = {"choices": [{"delta": {"content": "Hello."}, "finish_reason": "stop"}]}
        self.wfile.write(f"data: {json.dumps(chunk)}\\n\\n".encode())

HTTPServer(("127.0.0.1", int(sys.argv[sys.argv.index("--port") + 1])), Engine).serve_forever()
"""
PROFILE = 'engine = "llama-server"\nprogram = "./engine"\nsize = "large"'
SETTINGS = f"""
default_model = "fetched"
[artifacts.published]
repository = "someone/weights"
file = "weights.gguf"
[artifacts.withdrawn]
repository = "someone/weights"
file = "withdrawn.gguf"
[profiles.fetched]
capabilities = ["chat", "poems"]
artifact = "published"
{PROFILE}
[profiles.huge]
artifact = "published"
memory_mib = 100_000_000
{PROFILE}
[profiles.gone]
artifact = "withdrawn"
{PROFILE}
"""


class Hub:
    def __init__(self):
        # The hub's library spends 23 seconds on its own retries of a 503, and none on this one.
        self.status = 522

    async def __call__(self, scope, receive, send):
        if scope["type"] == "http":
            status = 403 if "withdrawn" in scope["path"] else self.status
            headers = {"X-Repo-Commit": "a" * 40, "ETag": '"1"'}
            await Response(b"GGUF", status, headers)(scope, receive, send)


def test_work_outwaits_a_passing_cause_and_fails_at_a_lasting_one(install):
    hub, freehold = Hub(), without_pauses(install(SETTINGS))
    freehold.write("engine", f"#!{sys.executable} -IS\n{ENGINE}")
    (freehold.home / "engine").chmod(0o755)
    freehold.write("fate", "killed")
    freehold.write("agents/plain.md", "Be brief.")
    # Only one model suits this agent, so its work cannot move to another.
    freehold.write("agents/poet.md", "---\nneeds: {capability: poems}\n---\nBe brief.")

    def is_waited_for(reason):
        # A request may join a start that began before the cause changed, and so is made again.
        return eventually(lambda: reason in user.ask("Hi", user.chat(agent="poet"))["deferred"])

    def error_on(model):
        return user.ask("Hi", user.chat(model=model, agent="plain"))["error"]

    with closing(Serving(lambda: hub)) as served:
        freehold.environment["HF_ENDPOINT"] = served.url
        user = freehold.start().user()
        item = user.act("/api/inbox", text="Hi", agent="poet")["run_id"]
        assert "Cannot download published: Server error '522" in user.rest(item)["deferred"]
        assert "the model hub refused withdrawn (HTTP 403)" in error_on("gone")

        hub.status = 200
        assert is_waited_for("killed as it started")
        assert "this machine has" in error_on("huge")
        freehold.write("fate", "cudaMalloc failed: out of memory")
        assert is_waited_for("ran out of memory")

        freehold.write("fate", "")
        eventually(lambda: user.run(item)["state"] in OVER)
        assert user.run(item)["answer"] == "Hello."

        freehold.write("fate", "error while loading shared libraries: libcuda.so.1")
        assert "could not load" in error_on("huge")
