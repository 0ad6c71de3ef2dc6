"""Exports as Open WebUI writes them."""

import base64
import html
import io
import json

from PIL import Image


def message(parent, role, content, at, **more):
    return {
        "parentId": parent,
        "role": role,
        "content": content,
        "timestamp": 1_700_000_000 + at,
        **more,
    }


def export_of(messages, current=None, **more):
    history = {"messages": messages, "currentId": current}
    return json.dumps([{"id": "c", "title": "Hens", "chat": {"history": history}} | more])


def picture(colour):
    Image.new("RGB", (40, 30), colour).save(saved := io.BytesIO(), "PNG")
    return saved.getvalue(), f"data:image/png;base64,{base64.b64encode(saved.getvalue()).decode()}"


def details(kind, body="", **attributes):
    pairs = "".join(f' {k}="{html.escape(json.dumps(v))}"' for k, v in attributes.items())
    return (
        f'<details type="{kind}" done="true"{pairs}>\n<summary>Done</summary>\n{body}\n</details>\n'
    )


def send(user, content):
    return user.post("/api/imports/open-webui", files={"file": ("export.json", content)})
