"""How each product is installed, started with its default settings, and spoken to."""

import asyncio
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any
from uuid import uuid4

import aiohttp
import orjson

from bench.peers.model import NAME, Order
from bench.peers.product import Answer, Chat, Failure, Product, accepted, events_of

_ROOT = Path(__file__).parents[2]
_SILENCE_SECONDS = 90
#: The `open-webui` command without its audio library, which cannot be imported with no `PATH` set.
_OPEN_WEBUI = """
import sys, unittest.mock
for name in ("pydub", "pydub.silence", "pydub.utils"):
    sys.modules[name] = unittest.mock.Mock()
from open_webui import app
app()
"""


class Freehold(Product):
    name, health = "Freehold", "/healthz"
    #: The URL of a PostgreSQL database to use in place of SQLite.
    database: str | None = None

    def install(self) -> None:
        """Only to be weighed. What runs is this checkout."""
        uv = shutil.which("uv", path=f"{_ROOT / '.tools/bin'}:{os.environ['PATH']}") or "uv"
        command = [uv, "sync", "--quiet", "--frozen", "--no-dev", "--no-editable"]
        command += ["--reinstall-package", "freehold", "--python", sys.executable]
        where = {"UV_PROJECT_ENVIRONMENT": str(self.folder), "UV_COMPILE_BYTECODE": "0"}
        subprocess.run(command, cwd=_ROOT, env=os.environ | where, check=True)

    def launch(self) -> tuple[list[str | Path], dict[str, str]]:
        settings = f'database = "{self.database}"\n' if self.database else ""
        settings += f'[models.{NAME}]\nurl = "{self.model}/v1"\n'
        (self.home / "freehold.toml").write_text(settings)
        environment = {"FREEHOLD_HOME": str(self.home), "PATH": os.environ["PATH"]}
        return [sys.executable, "-m", "freehold", "serve"], environment

    async def sign_in(self) -> None:
        while not (link := re.search(r"/welcome#(\S+)\n", self.output.read_text())):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        account = {"token": link[1], "name": "bench", "password": secrets.token_hex(16)}
        async with self.http.post("/api/links/redeem", json=account) as response:
            cookie = (await accepted(response)).cookies["freehold"].value
        self.headers = {"Cookie": f"freehold={cookie}"}
        key = await self.post("/api/keys", {"name": "bench"}, self.headers)
        self.api_headers = {"Authorization": f"Bearer {key['key']}"}

    async def turn(self, chat: Chat, order: Order) -> float:
        answer = Answer()
        chat.id = chat.id or (await self._once("/api/chats", {}))["id"]
        run = await self._once(f"/api/chats/{chat.id}/messages", {"text": order.text})
        path, ending = f"/api/runs/{run['run_id']}/events", {}
        async with self.http.get(path, headers=self.headers) as response:
            async for name, data in events_of(response):
                if name == b"token":
                    answer.add(data["text"])
                elif name == b"ledger" and data["type"] == "run.ended":
                    ending = data["data"]
        if ending.get("state") != "done":
            raise Failure(f"The run did not finish: {ending.get('error')}")
        return answer.check(order)

    async def _once(self, path: str, body: object) -> Any:
        return await self.post(path, body, self.headers | {"Idempotency-Key": str(uuid4())})


class OpenWebUI(Product):
    name, health, completions = "Open WebUI", "/health", "/api/chat/completions"

    def install(self) -> None:
        # Left to itself, it would bring in PyTorch's build for GPUs, which is larger still.
        _install(self.folder, "open-webui", "torch==2.13.0", "open-webui==0.12.4")

    def launch(self) -> tuple[list[str | Path], dict[str, str]]:
        # By default it contacts other hosts.
        return [self.folder / "bin/python", "-c", _OPEN_WEBUI, "serve"], {
            "DATA_DIR": str(self.home),
            "WEBUI_SECRET_KEY": secrets.token_hex(32),
            "OFFLINE_MODE": "true",
            "HF_HUB_OFFLINE": "1",
            "ENABLE_VERSION_UPDATE_CHECK": "false",
            "ENABLE_OLLAMA_API": "false",
            "OLLAMA_BASE_URL": self.model,
            "OPENAI_API_BASE_URL": f"{self.model}/v1",
            "OPENAI_API_KEY": "x",
            "RAG_EMBEDDING_ENGINE": "openai",
            "RAG_OPENAI_API_BASE_URL": f"{self.model}/v1",
            "RAG_OPENAI_API_KEY": "x",
            "ANONYMIZED_TELEMETRY": "false",
            "DO_NOT_TRACK": "true",
            "SCARF_NO_ANALYTICS": "true",
            "ENABLE_COMMUNITY_SHARING": "false",
            "ENABLE_PIP_INSTALL_FRONTMATTER_REQUIREMENTS": "false",
        }

    async def sign_in(self) -> None:
        account = {"name": "bench", "email": "bench@example.com", "password": secrets.token_hex(16)}
        token = (await self.post("/api/v1/auths/signup", account))["token"]
        self.api_headers = {"Authorization": f"Bearer {token}"}
        # Its tokens come over Socket.IO, where 40 joins, 42 is an event, and 2 and 3 are pings.
        socket = await self.http.ws_connect(
            "/ws/socket.io/?EIO=4&transport=websocket", max_msg_size=0
        )
        await socket.receive_str()
        await socket.send_str("40" + orjson.dumps({"token": token}).decode())
        while not (joined := await socket.receive_str()).startswith("40"):
            pass
        self._session = orjson.loads(joined[2:])["sid"]
        self._awaited: dict[str, tuple[Answer, asyncio.Future[object]]] = {}
        self._listening = asyncio.create_task(self._listen(socket))

    async def turn(self, chat: Chat, order: Order) -> float:
        answer, ended, reply_id = Answer(), asyncio.Future[object](), str(uuid4())
        body = {
            "model": NAME,
            "stream": True,
            "session_id": self._session,
            "chat_id": chat.id,
            "parent_id": chat.last_message,
            "user_message": _message("user", order.text, str(uuid4()), chat.last_message, reply_id),
            "message_ids": [{"model_id": NAME, "message_id": reply_id}],
        }
        self._awaited[reply_id] = answer, ended
        try:
            chat.id = (await self.post(self.completions, body, self.api_headers))["chat_id"]
            if error := await asyncio.wait_for(ended, _SILENCE_SECONDS):
                raise Failure(str(error)[:200])
        finally:
            del self._awaited[reply_id]
        chat.last_message = reply_id
        return answer.check(order)

    async def long_chat(self, turns: int, order: Order) -> Chat:
        """Saved in one piece, since turn by turn it would take ten minutes."""
        ids = [None, *(str(uuid4()) for _ in range(2 * turns)), None]
        said = [("user", order.text), ("assistant", order.answer)] * turns
        messages = {
            own: _message(*words, own, parent, child)
            for words, parent, own, child in zip(said, ids, ids[1:], ids[2:], strict=False)
        }
        history = {"currentId": ids[-2], "messages": messages}
        chat = {"title": "Long", "models": [NAME], "history": history}
        made = await self.post("/api/v1/chats/new", {"chat": chat}, self.api_headers)
        return Chat(made["id"], ids[-2])

    async def _listen(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        async for frame in socket:
            if frame.data == "2":
                await socket.send_str("3")
            elif frame.data.startswith('42["events"'):
                self._hear(orjson.loads(frame.data[2:])[1])

    def _hear(self, event: dict[str, Any]) -> None:
        answer, ended = self._awaited.get(event.get("message_id", ""), (None, None))
        if answer and ended and not ended.done():
            match event["data"].get("data"):
                case {"type": "response.output_text.delta", "delta": text}:
                    answer.add(text)
                case {"error": error} if error:
                    ended.set_result(error)
                case {"done": True}:
                    ended.set_result(None)


class LiteLLM(Product):
    name, health, has_chats = "LiteLLM", "/health/liveliness", False

    def install(self) -> None:
        _install(self.folder, "litellm", "litellm[proxy]==1.108.22")

    def launch(self) -> tuple[list[str | Path], dict[str, str]]:
        model = {"model": f"openai/{NAME}", "api_base": f"{self.model}/v1", "api_key": "x"}
        key = f"sk-{secrets.token_hex(16)}"
        settings = {
            "model_list": [{"model_name": NAME, "litellm_params": model}],
            "general_settings": {"master_key": key},
        }
        (self.home / "config.yaml").write_bytes(orjson.dumps(settings))
        self.api_headers = {"Authorization": f"Bearer {key}"}
        # By default it contacts other hosts.
        return [self.folder / "bin/litellm", "--config", "config.yaml"], {
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
            "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
            "LITELLM_LOCAL_BLOG_POSTS": "True",
            "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
            "LITELLM_TELEMETRY_DISABLED": "true",
            "HF_HUB_OFFLINE": "1",
        }


def _install(folder: Path, program: str, *packages: str) -> None:
    if not (folder / "bin" / program).exists():
        print(f"Installing {packages[-1]} into {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        for package in packages:
            subprocess.run([folder / "bin/pip", "install", "--quiet", package], check=True)


def _message(
    role: str, text: str, own: str | None, parent: str | None, child: str | None
) -> dict[str, object]:
    return {
        "id": own,
        "parentId": parent,
        "childrenIds": [child] if child else [],
        "role": role,
        "content": text,
        "timestamp": int(time.time()),
    } | ({"models": [NAME]} if role == "user" else {"model": NAME, "done": True})
