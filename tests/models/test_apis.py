"""A model API plugs in as one class and one row of the table."""

import asyncio
from typing import get_args

import orjson
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from freehold.models.apis.api import Api
from freehold.models.apis.prompted import plain_text
from freehold.models.apis.stream import NullListener, ReplyParser
from freehold.models.apis.table import APIS
from freehold.models.endpoint import Endpoint
from freehold.models.transport import open_session
from freehold.settings.models import ApiName, ModelSettings


class AcmeApi(Api):
    provider, path = "acme", "generate"

    def body(self, request):
        texts = [plain_text(message["content"]) for message in request.plain_messages]
        return orjson.dumps({"model": request.options["model"], "input": texts})

    def parser(self, listener, model, *, opens_thinking):
        return AcmeParser(listener)


class AcmeParser(ReplyParser):
    def _read_event(self, event):
        self._add_text(event.get("text"))
        self._finish_reason = event.get("finish")


def test_every_api_that_the_settings_can_name_is_in_the_table():
    assert {*get_args(ApiName)} <= APIS.keys()


def test_a_new_api_is_spoken_once_it_is_in_the_table(monkeypatch):
    monkeypatch.setitem(APIS, "acme", AcmeApi())

    async def generate(request):
        assert request.headers["Authorization"] == "Bearer key"
        assert await request.json() == {"model": "m", "input": ["Say hello."]}
        events = b'data: {"text": "Hel"}\n\ndata: {"text": "lo", "finish": "stop"}\n\n'
        return web.Response(body=events, content_type="text/event-stream")

    async def greet():
        app = web.Application()
        app.router.add_post("/v1/generate", generate)
        async with Server(app) as server, open_session() as http:
            settings = ModelSettings(url=str(server.make_url("/v1")))
            endpoint = Endpoint(http, "m", settings.model_copy(update={"api": "acme"}), "key")
            await endpoint.connect()
            return await endpoint.reply(endpoint.smallest_request(), NullListener(), None)

    assert asyncio.run(greet()).text == "Hello"
