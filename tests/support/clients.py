"""The smallest request to each of the four APIs, and the lines that set a program up."""

import re
from pathlib import Path

PATHS = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "messages": "/v1/messages",
    "ollama": "/ollama/api/chat",
}


def body_for(api, model, text, **more):
    field = "input" if api == "responses" else "messages"
    return {"model": model, field: [{"role": "user", "content": text}], "stream": False} | more


def documented_lines(program, address, key, model):
    """The lines of docs/clients.md for a program, filled in as the account page fills them."""
    page = (Path(__file__).parents[2] / "docs/clients.md").read_text()
    lines = re.search(f"## {program}\n\n```sh\n(.*?)\n```", page, re.S)[1]
    lines = lines.replace("http://127.0.0.1:8420", address.rstrip("/"))
    return lines.replace("YOUR-KEY", key).replace("YOUR-MODEL", model)
