"""A scripted model behind real HTTP, which speaks the real wire format.

It keeps no place in a script. It finds it in each request, so asking again after a crash is safe.
"""

import asyncio
import json
import re
import secrets
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field

from aiohttp import web

MARK = re.compile(r"script-[0-9a-f]{8}")


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)
    reasoning: str = ""
    finish: str | None = None
    #: Seconds between chunks.
    pace: float = 0
    #: After the text, go silent until this is set.
    hold: threading.Event | None = None
    #: Send these chunks, or bytes, as they are.
    raw: list | None = None
    #: Refuse with this status and body, and perhaps headers.
    refusal: tuple | None = None
    #: By default, a token for every four bytes of the request.
    usage: dict | None = None


OVERLOADED = Reply(refusal=(503, {"error": {"message": "Overloaded."}}))


def call(name, /, **arguments):
    return name, json.dumps(arguments)


def calls(*wanted):
    return Reply(calls=list(wanted))


def shell(command, **more):
    return calls(call("shell", command=command, **more))


def use(tool, /, **arguments):
    return calls(call(tool, **arguments))


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


class Script:
    def __init__(self, replies):
        self.text = f"script-{secrets.token_hex(4)}"
        self.replies = replies
        self.requests = []
        self.bodies = []
        self.abandoned = threading.Event()

    @property
    def results(self):
        """The tool results in the latest request."""
        return [m["content"] for m in self.requests[-1]["messages"] if m["role"] == "tool"]


class ScriptedModel:
    def __init__(self):
        self.requests = []
        self.headers = []
        #: What to answer at other paths, such as `/props`: JSON, or a function of the body.
        self.pages = {}
        #: Answers the requests that name no script.
        self.otherwise = lambda request: Reply("Hello from the model.")
        #: While this is set, it is the reply to every request for a completion.
        self.fault = None
        self._scripts = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._runner = self._on_loop(self._start(port=0))
        self._port = self._runner.addresses[0][1]
        self.address = f"http://127.0.0.1:{self._port}"
        self.url = f"{self.address}/v1"

    def script(self, *replies):
        """Each reply is a Reply, a text, or a function of the request. The last one repeats."""
        script = Script(replies)
        self._scripts[script.text] = script
        return script

    def adopt(self, text, *replies):
        """Answer another server's script, in a way of its own."""
        self._scripts[text] = Script(replies)

    @contextmanager
    def failing(self, reply):
        self.fault = reply
        try:
            yield
        finally:
            self.fault = None

    @contextmanager
    def stopped(self):
        """Cut every connection and refuse new ones."""
        self._on_loop(self._runner.cleanup())
        try:
            yield
        finally:
            self._runner = self._on_loop(self._start(self._port))

    def close(self):
        self._on_loop(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _on_loop(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self, port):
        app = web.Application(client_max_size=64 << 20)
        app.router.add_post("/v1/chat/completions", self._complete)
        app.router.add_route("*", "/{path:.*}", self._page)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", port, backlog=1024).start()
        return runner

    async def _page(self, request):
        page = self.pages.get(request.path)
        if callable(page):
            page = page(json.loads(await request.read() or "{}"))
        if isinstance(page, web.Response):
            return page
        return web.json_response(page) if page is not None else web.Response(status=404)

    def _find(self, request):
        messages = request["messages"]
        for position in reversed(range(len(messages))):
            marks = MARK.findall(str(messages[position].get("content")))
            if marks and messages[position]["role"] == "user":
                later = [m for m in messages[position:] if m["role"] == "assistant"]
                step = sum(not str(m.get("content")).startswith("(Interrupted") for m in later)
                script = self._scripts[marks[-1]]
                return script, script.replies[min(step, len(script.replies) - 1)]
        return Script([]), self.otherwise

    async def _complete(self, http):
        body = await http.read()
        request = json.loads(body)
        script, reply = self._find(request)
        self.headers.append(http.headers)
        self.requests.append(request)
        script.bodies.append(body)
        script.requests.append(request)
        reply = self.fault or reply
        reply = reply(request) if callable(reply) else reply
        reply = Reply(reply) if isinstance(reply, str) else reply
        if reply.refusal:
            status, error, *headers = reply.refusal
            return web.json_response(error, status=status, headers=dict(*headers))
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        try:
            await response.prepare(http)
            async for piece in _chunks(reply, len(body)):
                data = (
                    piece if isinstance(piece, bytes) else f"data: {json.dumps(piece)}\n\n".encode()
                )
                await response.write(data)
                await asyncio.sleep(reply.pace)
        except (asyncio.CancelledError, ConnectionError):
            script.abandoned.set()
        return response


async def _chunks(reply, request_size):
    if reply.raw is not None:
        for piece in reply.raw:
            yield piece
        return
    yield chunk(role="assistant", content=None)
    if reply.reasoning:
        yield chunk(reasoning_content=reply.reasoning)
    words = re.findall(r"\s*\S+|\s+", reply.text)
    for word in words:
        yield chunk(content=word)
    while reply.hold and not reply.hold.is_set():  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    for index, (name, arguments) in enumerate(reply.calls):
        opening = {"name": name, "arguments": arguments[:5]}
        yield chunk(tool_calls=[{"index": index, "id": f"call_{index}", "function": opening}])
        yield chunk(tool_calls=[{"index": index, "function": {"arguments": arguments[5:]}}])
    yield chunk(reply.finish or ("tool_calls" if reply.calls else "stop"))
    usage = {"prompt_tokens": request_size // 4, "completion_tokens": len(words)}
    yield {"choices": [], "usage": usage if reply.usage is None else reply.usage}
    yield b"data: [DONE]\n\n"
