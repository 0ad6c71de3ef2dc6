"""A stand-in for Zulip, with its limits: it cuts what is too long, and says nothing."""

import base64
import itertools
import json
import time
from urllib.parse import parse_qsl

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from tests.support.installation import eventually
from tests.support.serving import Serving

BOT, KEY, TOKEN = "freehold-bot@zulip.example", "zulip-api-key-0123", "zulip-hook-token-0123"
BOT_ID = 1


class Zulip(Serving):
    def __init__(self):
        self.messages = []
        #: Statuses to give before it takes a message again.
        self.faults = []
        self.tries = 0
        self._ids = itertools.count(1)
        app = FastAPI()
        app.post("/api/v1/messages")(self._post)
        app.get("/api/v1/users/me")(lambda: {"result": "success", "email": BOT})
        super().__init__(lambda: app)

    def table(self, accounts):
        return (
            f'[zulip]\nurl = "{self.url}"\nemail = "{BOT}"\napi_key = {{ env = "ZULIP_KEY" }}\n'
            f'token = {{ env = "ZULIP_TOKEN" }}\ntrusted_channels = ["admins"]\n'
            f"accounts = {accounts}\n"
        )

    def hook(self, text, sender, channel=None, others=(), topic="a topic"):
        """The body of an outgoing webhook."""
        message = {
            "id": next(self._ids),
            "sender_id": sender,
            "sender_email": f"user{sender}@zulip.example",
        }
        if channel:
            text = f"@**Freehold** {text}"
            message |= {
                "type": "stream",
                "stream_id": len(channel),
                "display_recipient": channel,
                "subject": topic,
            }
        else:
            people = [{"id": n, "email": f"user{n}@zulip.example"} for n in (sender, *others)]
            message |= {
                "type": "private",
                "subject": "",
                "display_recipient": [*people, {"id": BOT_ID, "email": BOT}],
            }
        trigger = "mention" if channel else "direct_message"
        known = {"token": TOKEN, "bot_email": BOT, "bot_full_name": "Freehold"}
        return known | {"trigger": trigger, "data": text, "message": message | {"content": text}}

    def awaited(self, text):
        return eventually(lambda: [m for m in self.messages if text in m["content"]])[-1]

    async def _post(self, request: Request):
        self.tries += 1
        form = dict(parse_qsl((await request.body()).decode(), keep_blank_values=True))
        if (
            request.headers["authorization"]
            != f"Basic {base64.b64encode(f'{BOT}:{KEY}'.encode()).decode()}"
        ):
            return _error(401, "Invalid API key")
        if self.faults:
            limits = {
                "Retry-After": "0.2",
                "X-RateLimit-Remaining": "0",
                "X-RateLimit-Reset": str(time.time() + 0.2),
            }
            status = self.faults.pop(0)
            return _error(status, "It was refused", limits if status == 429 else None)
        if not form["content"].strip():
            return _error(400, "Message must not be empty")
        form["content"] = form["content"][:10_000]
        if form["type"] == "stream":
            form["topic"] = form["topic"][:60]
        else:
            form["to"] = json.loads(form["to"])
        self.messages.append(form)
        return {"result": "success", "msg": "", "id": next(self._ids)}


def _error(status, message, headers=None):
    return JSONResponse({"result": "error", "msg": message}, status, headers)
