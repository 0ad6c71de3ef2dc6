"""A provider of the Messages and Responses APIs, which makes the calls that a test lines up.

Like the scripted model, it finds its place in each request: by the results that are in it.
"""

import asyncio
import json

from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tests.support.serving import Serving

KEY = "sk-only-outside-the-sandbox"
PROMPT, CACHED, OUTPUT = 1000, 400, 50


class PaidApis(Serving):
    def __init__(self):
        self.expect()
        routes = [Route("/v1/{api}", self._answer, methods=["POST"])]
        routes.append(Route("/v1/models", JSONResponse({"data": [{"id": "big-one"}]})))
        super().__init__(lambda: Starlette(routes=routes))

    def expect(self, *steps):
        """Each is a tool's name with its arguments, an error's status, `overloaded` or `hang`.

        After the last, the answer is all the results.
        """
        self.steps, self.requests, self.headers = steps, [], []

    async def _answer(self, request):
        body, anthropic = await request.json(), request.path_params["api"] == "messages"
        self.requests.append(body)
        self.headers.append(request.headers)
        key = request.headers.get("x-api-key" if anthropic else "authorization", "")
        results = _results(body)
        step = self.steps[len(results)] if len(results) < len(self.steps) else None
        if key.removeprefix("Bearer ") != KEY or isinstance(step, int):
            error = {"type": "api_error", "message": f"Not with the key {key}"}
            status = step if isinstance(step, int) else 401
            return JSONResponse({"type": "error", "error": error}, status)
        while step == "hang" and not await request.is_disconnected():  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        if step == "hang":
            return Response()
        events = (_message if anthropic else _response)(step, results, body["model"])
        if step == "overloaded":
            error = {"type": "overloaded_error", "message": "Overloaded"}
            events = [next(events), {"type": "error", "error": error}]
        stream = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
        return Response(stream, media_type="text/event-stream")


def _results(body):
    if "input" in body:
        return [i.get("output", "") for i in body["input"] if i["type"].endswith("_output")]
    blocks = [b for m in body["messages"] if isinstance(m["content"], list) for b in m["content"]]
    return [block["content"] for block in blocks if block["type"] == "tool_result"]


def _text(results):
    return "\n".join(["Done.", *(r if isinstance(r, str) else json.dumps(r) for r in results)])


def _message(call, results, model):
    usage = {"input_tokens": PROMPT - CACHED, "cache_read_input_tokens": CACHED, "output_tokens": 1}
    message = {"id": f"msg_{len(results)}", "type": "message", "role": "assistant", "content": []}
    yield {"type": "message_start", "message": message | {"model": model, "usage": usage}}
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": _text(results)}
    if call:
        block = {"type": "tool_use", "id": f"toolu_{len(results)}", "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": OUTPUT}}
    yield {"type": "message_stop"}


def _response(call, results, model):
    response = {"id": f"resp_{len(results)}", "model": model, "usage": None}
    yield {"type": "response.created", "response": response}
    content = [{"type": "output_text", "text": _text(results)}]
    item = {"type": "message", "role": "assistant", "content": content}
    if call:
        namespace, _, name = call[0].rpartition("__")
        item = {"type": "function_call", "call_id": f"call_{len(results)}", "name": name}
        item |= {"arguments": json.dumps(call[1])} | ({"namespace": namespace} if namespace else {})
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    usage = {"input_tokens": PROMPT, "output_tokens": OUTPUT, "total_tokens": PROMPT + OUTPUT}
    usage["input_tokens_details"] = {"cached_tokens": CACHED}
    yield {"type": "response.completed", "response": response | {"usage": usage}}
