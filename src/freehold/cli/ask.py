"""`freehold ask`: start one run, and show it as it happens."""

import asyncio
import sys
from collections import Counter
from contextlib import aclosing, suppress
from urllib.parse import quote

from freehold.cli.client import Client, connect
from freehold.cli.installation import Installation
from freehold.cli.prompts import describe_call, prompt_for
from freehold.cli.terminal import inert, tell
from freehold.errors import Conflict, FreeholdError
from freehold.ledger.events import Json

EXIT_WAITING = 3
EXIT_STOPPED = 130

_RESULT_LINES = 6


def ask(text: str | None, user: str | None, chat_id: str | None, new_chat: Json) -> int:
    try:
        return asyncio.run(_ask(text, user, chat_id, new_chat))
    except KeyboardInterrupt:
        return EXIT_STOPPED


async def _ask(text: str | None, user: str | None, chat_id: str | None, new_chat: Json) -> int:
    async with connect(Installation(), user) as client:
        chat_id = chat_id or (await client.call("POST", "/api/chats", new_chat))["id"]
        if not client.hosted:
            for notice in (await client.call("GET", "/api/status"))["notices"]:
                tell(notice)
        path = f"/api/chats/{quote(chat_id, safe='')}"
        if text is not None:
            run_id = (await client.call("POST", f"{path}/messages", {"text": text}))["run_id"]
        elif not (run_id := (await client.call("GET", path))["head_id"]):
            raise FreeholdError("This chat has no run to take up. Give a request.")
        tell(f"Run {run_id} in chat {chat_id}")
        try:
            ending = await _watch(client, run_id)
        except asyncio.CancelledError:
            await client.call("POST", f"/api/runs/{run_id}/cancel")
            tell("\nStopped.")
            raise
        if ending:
            _show_changes((await client.call("GET", f"/api/runs/{run_id}"))["messages"])
        code = _report(ending, chat_id)
        await client.finish_others()
        return code


async def _watch(client: Client, run_id: str) -> Json | None:
    """Return how the run ended, or None if it waits and nobody is here to decide."""
    printer = _EventPrinter()
    async with aclosing(client.events(run_id)) as events:
        async for name, event in events:
            printer.show(name, event)
            if name == "ledger" and event["type"] == "run.ended":
                return dict(event["data"])
            if name == "ledger" and event["type"] in ("run.waiting", "child.asked"):
                for decision in (await client.call("GET", f"/api/runs/{run_id}"))["pending"]:
                    if (answer := await prompt_for(decision)) is None:
                        return None
                    with suppress(Conflict):  # Settled elsewhere in the meantime.
                        await client.call("POST", f"/api/decisions/{decision['id']}", answer)
    raise AssertionError("the events go on until the run ends")


def _show_changes(messages: list[Json]) -> None:
    for message in messages:
        if message["picture_unseen"]:
            tell("This model cannot see pictures. It can only be given the text in them.")
        for sentence in message["not_read"]:
            tell(sentence)
        if message["changes"] == []:
            tell("Nothing was changed.")
        for change in message["changes"] or []:
            tell(f"{change['label']} {change['name']}".strip())


def _report(ending: Json | None, chat_id: str) -> int:
    if ending is None:
        tell(
            "\nThere is no input to decide with, so the run is left waiting. To decide, run this "
            f"in a terminal, as the same user: freehold ask --chat {chat_id}"
        )
        return EXIT_WAITING
    if ending["state"] != "done":
        raise FreeholdError(ending["error"] or "The run was stopped.")
    if not sys.stdout.isatty():
        print(ending["answer"], flush=True)
    if ending["truncated"]:
        tell("The answer was cut short at the model's output limit.")
    return 0


class _EventPrinter:
    """Prints a run's events. Text streams to a terminal, and a pipe gets only the answer."""

    def __init__(self) -> None:
        self._out = next((out for out in (sys.stdout, sys.stderr) if out.isatty()), None)
        self._shown: Counter[int] = Counter()
        self._received: Counter[int] = Counter()
        self._mid_line = False

    def show(self, name: str, event: Json) -> None:
        if name == "connected":
            self._received.clear()
        elif name == "token":
            self._write(event["turn"], event["text"])
        elif name == "reset" and self._shown.pop(event["turn"], 0):
            self._end_line()
            tell("(That reply was cut off. Asking again.)")
        elif name == "status" and (event["seconds"] // 5) % 6 == 1:
            tell(f"Waiting for the model ({event['seconds']} s)")
        elif name == "ledger":
            self._show_event(event["type"], event["data"])

    def _write(self, turn: int, text: str) -> None:
        new = text[max(0, self._shown[turn] - self._received[turn]) :]
        self._received[turn] += len(text)
        if self._out and new:
            self._shown[turn] = self._received[turn]
            shown = new if self._mid_line else new.lstrip("\n")
            print(inert(shown), end="", file=self._out, flush=True)
            self._mid_line = True

    def _show_event(self, kind: str, data: Json) -> None:
        if kind in ("model.replied", "run.ended"):
            self._end_line()
        elif kind == "call.judged" and data["outcome"] != "needs_approval":
            tell(f"> {describe_call(data['tool'], data['arguments'])[:200]}")
        elif kind == "host.reached":
            verb = "reached" if data["addresses"] else "refused"
            tell(f"  ({verb} {data['host']}:{data['port']})")
        elif kind == "model.corrected":
            tell(f"(That reply was withdrawn: {data['reason']}. Asking again.)")
        elif kind == "model.routed":
            tell(f"(Going on with the model {data['model']}. {data['reason']})")
        elif kind == "run.waiting" and data["deferred"]:
            tell(f"(Deferred, and it will go on by itself. {data['deferred']})")
        elif kind == "prompt.built" and data["reason"] == "compaction":
            tell("(Earlier messages were summarised, to fit the model's window.)")
        elif kind == "call.finished":
            lines = data["text"].splitlines()
            for line in lines[:_RESULT_LINES]:
                tell(f"  {line[:200]}")
            if len(lines) > _RESULT_LINES:
                tell(f"  ({len(lines) - _RESULT_LINES} more lines)")

    def _end_line(self) -> None:
        if self._mid_line:
            print(file=self._out, flush=True)
            self._mid_line = False
