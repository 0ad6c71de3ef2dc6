"""The process that works on one file.

Its input is a line of JSON with the request, and then the file. Its output is lines of JSON. The
operation `read` gives the file's parts. Any other is named `module.function`, is called with the
content, the job and the request's arguments, and yields dictionaries.
"""

import base64
import os
import resource
import sys
from collections.abc import Iterator
from dataclasses import asdict
from importlib import import_module
from typing import Any

import orjson

from .dispatch import Dispatcher, cause_of
from .parts import Omission, Page, Part, Recording

_PIECE = 1 << 18


def _messages_of(part: Part) -> Iterator[dict[str, Any]]:
    match part:
        case Page():
            yield {"page": asdict(part)}
        case Omission():
            yield {"omission": part.what.encode(errors="replace").decode()}
        case Recording():
            yield {"recording": base64.b64encode(part.content).decode(), "name": part.name}
        case _:
            text = part.replace("\r\n", "\n").encode(errors="replace").decode()
            yield from ({"text": text[at : at + _PIECE]} for at in range(0, len(text), _PIECE))


def _work(request: dict[str, Any], content: bytes) -> Iterator[dict[str, Any]]:
    dispatcher = Dispatcher(request["languages"])
    if request["operation"] == "read":
        for part in dispatcher.read(request["name"], content):
            yield from _messages_of(part)
    else:
        module, _, name = request["operation"].partition(".")
        function = getattr(import_module(f".{module}", __package__), name)
        job = dispatcher.job(request["name"], content)
        yield from function(content, job, **request["arguments"])


def main() -> None:
    request = orjson.loads(sys.stdin.buffer.readline())
    resource.setrlimit(resource.RLIMIT_DATA, (request["memory"], request["memory"]))
    os.nice(10)
    # Libraries print to standard output, which must carry nothing but messages.
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def send(message: dict[str, Any]) -> None:
        output.write(orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE))
        output.flush()

    try:
        for message in _work(request, sys.stdin.buffer.read(request["size"])):
            send(message)
    except Exception as error:  # noqa: BLE001 (A parser can raise anything at a damaged file.)
        send({"failed": cause_of(error).encode(errors="replace").decode()})
    else:
        send({"done": True})


if __name__ == "__main__":
    main()
