"""Freehold's client of one model server, driven without the rest of Freehold."""

import asyncio
from dataclasses import replace

from freehold.models.apis.stream import NullListener
from freehold.models.endpoint import Endpoint
from freehold.models.transport import open_session
from freehold.settings.models import ModelSettings


def user(text):
    return {"role": "user", "content": text}


class ModelClient:
    """Use it with `contextlib.closing`. `settings` are those of a `[models.X]` table."""

    def __init__(self, url, model="main", **settings):
        self._runner = asyncio.Runner()
        self.run = self._runner.run

        async def connect():
            self._http = open_session()
            table = ModelSettings(url=url, **settings)
            return await Endpoint(self._http, model, table, None).connect()

        self.endpoint = self.run(connect())

    def ask(self, *messages, tools=(), think=False, prefill="", **options):
        request = self.endpoint.request([*messages], [*tools], options, "owner", think=think)
        self.request = replace(request, prefill=prefill)
        return self.run(self.endpoint.reply(self.request, NullListener(), None))

    def close(self):
        self.run(self._http.close())
        self._runner.close()
