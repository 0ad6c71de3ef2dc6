"""Ask the person at the terminal to approve a call or answer a question."""

import asyncio
import json
import sys
import termios
import threading
from concurrent.futures import Future

from freehold.cli.terminal import tell
from freehold.errors import Invalid
from freehold.ledger.events import Json
from freehold.tools import forms

_CHOICES = {
    "approval": (
        "Approve? [y/N] ",
        {"y": "approve", "yes": "approve", "n": "deny", "no": "deny", "": "deny"},
    ),
    "unknown_outcome": (
        "It [h]appened, [r]etry it, or [s]kip it? ",
        {spelling: word for word in ("happened", "retry", "skip") for spelling in (word, word[0])},
    ),
}


def describe_call(tool: str, arguments: Json) -> str:
    return f"{tool} {json.dumps(arguments, ensure_ascii=False)}"


async def prompt_for(decision: Json) -> Json | None:
    """Return the request body that answers a decision, or None at the end of input."""
    if sys.stdin and sys.stdin.isatty():
        # What was typed before the question appeared is no answer to it.
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    if decision["kind"] == "question":
        tell(f"\n{decision['question']}")
        if decision["link"]:
            tell(f"Open this page: {decision['link']}")
        if decision["form"]:
            return await _fill_form(decision["form"])
        while (line := await _read_line("Your answer: ")) == "":
            pass
        return {"answer": line} if line else None
    tell(f"\n{describe_call(decision['tool'], decision['arguments'])}\n{decision['reason']}")
    prompt, verdicts = _CHOICES[decision["kind"]]
    if decision["can_stand"]:
        pinned = ", ".join(decision["destinations"])
        like = f"with the same {pinned}" if pinned else "with any arguments"
        tell(f"Type {' or '.join(decision['scopes'])} to approve later calls too, {like}.")
    while (line := await _read_line(prompt)) is not None:
        if line.lower() in verdicts:
            return {"verdict": verdicts[line.lower()]}
        if decision["can_stand"] and line.lower() in decision["scopes"]:
            return {"verdict": "approve", "standing": {"scope": line.lower()}}
    return None


async def _fill_form(form: Json) -> Json | None:
    if (line := await _read_line("Go on? [y/N] ")) is None:
        return None
    if line.lower() not in ("y", "yes"):
        return {"verdict": "deny"}
    values: Json = {}
    for name, field in form["properties"].items():
        hints = [f"{k}: {field[k]}" for k in ("description", "enum", "default") if k in field]
        if (line := await _read_line(f"{' | '.join([name, *hints])}\n> ")) is None:
            return None
        if line:
            values[name] = forms.from_text(field, line)
    try:
        forms.values_of(form, values)
    except Invalid as error:
        tell(str(error))
        return await _fill_form(form)
    return {"answer": values}


async def _read_line(prompt: str) -> str | None:
    tell(prompt, end="")
    line: Future[bytes] = Future()
    line.set_running_or_notify_cancel()

    def read() -> None:
        with open(0, "rb", buffering=0, closefd=False) as keyboard:
            line.set_result(keyboard.readline())

    # A daemon thread reads the unbuffered file, so that Ctrl+C need not wait for Enter.
    target = read if sys.stdin else lambda: line.set_result(b"")
    threading.Thread(target=target, daemon=True).start()
    typed = await asyncio.wrap_future(line)
    return typed.decode(errors="replace").strip() if typed else None
