"""What a message holds, in whichever form a version of Open WebUI stored it.

Images come out as Markdown with a `data:` address, wherever in the message they were.
"""

import html
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from freehold.chats.open_webui import markup
from freehold.chats.open_webui.export import ExportedMessage, OutputItem
from freehold.store.text import paired

#: Begins the note that stands in for a file which the export only names.
MISSING = "[Attached in Open WebUI, and not in its export: "

_FENCED = re.compile(r"```[^\n]*\n(.*?)\n?```", re.DOTALL)
_PRINTED_IMAGE = re.compile(r"^data:image/\S+$", re.MULTILINE)
_QUOTE_MARK = re.compile(r"^> ?", re.MULTILINE)


@dataclass(frozen=True)
class Reasoning:
    text: str


@dataclass(frozen=True)
class ExportedCall:
    name: str
    arguments: str
    #: None if the call never finished.
    result: str | None


Step = str | Reasoning | ExportedCall


def question_of(message: ExportedMessage) -> str:
    return _paragraphs(_text_of(message.content), _files(message.files))


def steps_of(message: ExportedMessage) -> list[Step]:
    items = message.output or []
    steps = list(_steps_in_items(items))
    if all(item.type != "message" for item in items):
        # The content repeats the items as markup, so only its text is new where there are any.
        written = _steps_in_text(_text_of(message.content))
        steps += [step for step in written if isinstance(step, str) or not steps]
    # An image that a tool made is listed with the message too.
    shown = [step.result or "" for step in steps if isinstance(step, ExportedCall)]
    shown += [step for step in steps if isinstance(step, str)]
    files = [
        file
        for file in message.files or []
        if not (address := _address_of(file)) or all(address not in text for text in shown)
    ]
    return [*steps, _files(files)]


def _steps_in_items(items: list[OutputItem]) -> Iterator[Step]:
    results = {
        item.call_id: _paragraphs(_text_of(item.output), _files(item.files))
        for item in items
        if item.type == "function_call_output"
    }
    for item in items:
        match item.type:
            case "message":
                yield from _steps_in_text(_text_of(item.content))
            case "reasoning":
                yield Reasoning(_text_of(item.content) or _text_of(item.summary))
            case "function_call":
                yield _call(item.name, item.arguments, results.get(item.call_id))
            case "open_webui:code_interpreter":
                yield _code_call(item.code or "", item.output)


def _steps_in_text(text: str) -> Iterator[Step]:
    for part in markup.split(text):
        if isinstance(part, str):
            yield part
        elif part.kind == "reasoning":
            # Later versions escape the whole quotation, its marks included.
            quoted = html.unescape(part.body) if part.body.startswith("&gt;") else part.body
            yield Reasoning(_QUOTE_MARK.sub("", quoted))
        elif part.kind == "code_interpreter":
            code = fenced[1] if (fenced := _FENCED.fullmatch(part.body)) else part.body
            yield _code_call(code, _decoded(part.attributes.get("output")))
        else:
            yield from _calls_in(part)


def _calls_in(block: markup.Block) -> Iterator[ExportedCall]:
    given = {name: _decoded(value) for name, value in block.attributes.items()}
    if isinstance(given.get("content"), list):
        # The oldest form has one block for all the calls of a step, in OpenAI's format.
        results = {str(one.get("tool_call_id")): one for one in _objects(given.get("results"))}
        for call in _objects(given["content"]):
            function = next(_objects([call.get("function")]), {})
            found = results.get(str(call.get("id")))
            result = _text_of(found.get("content")) if found else None
            yield _call(function.get("name"), function.get("arguments"), result)
        return
    # The result is an attribute, or in the latest versions the body.
    said = _as_text(given["result"] if "result" in given else _decoded(html.unescape(block.body)))
    is_done = block.attributes.get("done") != "false"
    result = _paragraphs(said, _files(given.get("files"))) if is_done else None
    yield _call(block.attributes.get("name"), given.get("arguments"), result)


def _call(name: Any, arguments: Any, result: str | None) -> ExportedCall:
    return ExportedCall(_as_text(name) or "tool", _as_text(arguments) or "{}", result)


def _code_call(code: str, output: Any) -> ExportedCall:
    streams = output.values() if isinstance(output, dict) else [output]
    printed = _PRINTED_IMAGE.sub(r"![](\g<0>)", _paragraphs(*map(_as_text, streams)))
    return _call("python", {"code": code}, None if output is None else printed)


def _text_of(content: Any) -> str:
    if not isinstance(content, list):
        return _as_text(content)
    parts = list(_objects(content))
    text = "".join(_as_text(part.get("text")) for part in parts)
    return _paragraphs(text, _files([part["image_url"] for part in parts if "image_url" in part]))


def _files(files: Any) -> str:
    """Give each file as an image if the export holds its bytes, and otherwise as a note."""
    paragraphs = []
    for file in files if isinstance(files, list) else []:
        name = " ".join(_as_text(file.get("name")).split()) if isinstance(file, dict) else ""
        if (address := _address_of(file)).startswith("data:"):
            description = name.replace("]", ")")[:200]
            paragraphs.append(f"![{description}]({quote(address, safe=':/;,=+%')})")
        else:
            paragraphs.append(f"{MISSING}{name or 'a file'}]")
    return _paragraphs(*paragraphs)


def _address_of(file: Any) -> str:
    return _as_text(file.get("url") or file.get("content") if isinstance(file, dict) else file)


def _objects(values: Any) -> Iterator[dict[str, Any]]:
    return (one for one in (values if isinstance(values, list) else []) if isinstance(one, dict))


def _decoded(text: str | None) -> Any:
    """Return the value that an attribute holds as JSON, or else its text."""
    try:
        return json.loads(text) if text else None
    except ValueError:
        return text


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    is_text = isinstance(value, str)
    # The export's reader gives fractions as decimals, which `json` does not know.
    return paired(value if is_text else json.dumps(value, ensure_ascii=False, default=float))


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text)
