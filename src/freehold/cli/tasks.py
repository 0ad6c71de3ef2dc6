"""`freehold task`."""

import asyncio
import base64
import json
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer

from freehold.cli.installation import Installation
from freehold.cli.terminal import inert, tell
from freehold.errors import FreeholdError
from freehold.labels import DataClass

if TYPE_CHECKING:
    from freehold.cli.client import Client

task = typer.Typer(help="Hand over assignments, and get evidence back.", no_args_is_help=True)

Json = dict[str, Any]
Id = Annotated[str, typer.Argument(help="The task's id.")]
User = Annotated[str | None, typer.Option(help="Whose tasks. Default: an account named terminal.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

EXIT_STILL_RUNNING = 3
_MAX_HANDOVER = 11 << 20


def _option(help: str) -> Any:
    return typer.Option(help=help)


@task.command()
def submit(
    objective: Annotated[str, typer.Argument(help="What to do.")],
    boundaries: Annotated[str | None, _option("What it must not do or change.")] = None,
    evidence: Annotated[str | None, _option("What would show that it is done.")] = None,
    repository: Annotated[str | None, _option("The name of a configured repository.")] = None,
    revision: Annotated[str | None, _option("A branch, tag or commit of it.")] = None,
    handover: Annotated[Path | None, _option("Unpublished work: a patch or a git bundle.")] = None,
    notify: Annotated[str | None, _option("The name of a return address.")] = None,
    thread: Annotated[str | None, _option("Your own thread's id, for that address.")] = None,
    review: Annotated[bool | None, _option("Have a fresh reviewer check the result.")] = None,
    agent: Annotated[str | None, _option("The agent.")] = None,
    model: Annotated[str | None, _option("The model.")] = None,
    data_class: Annotated[DataClass | None, _option("The class of its data.")] = None,
    user: User = None,
    as_json: AsJson = False,
) -> None:
    """Start a task, and print its id. It fails as busy if every slot is taken."""
    body = {"objective": objective, "boundaries": boundaries, "evidence_wanted": evidence}
    body |= {"repository": repository, "revision": revision, "notify": notify, "thread": thread}
    body |= {"agent": agent, "model": model, "data_class": data_class}
    if handover:
        with handover.open("rb") as file:
            if len(content := file.read(_MAX_HANDOVER + 1)) > _MAX_HANDOVER:
                raise FreeholdError(f"{handover} is over the limit of {_MAX_HANDOVER >> 20} MiB.")
        body["handover"] = base64.b64encode(content).decode()
    started = _call(user, "POST", "/api/tasks", body | {"review": review})
    print(json.dumps(started) if as_json else started["id"])


@task.command("list")
def list_tasks(user: User = None, as_json: AsJson = False) -> None:
    """List the newest thousand tasks."""
    page = _call(user, "GET", "/api/tasks?limit=1000")
    for line in [json.dumps(page)] if as_json else map(_headline, page["items"]):
        print(inert(line))


@task.command()
def show(id: Id, user: User = None, as_json: AsJson = False) -> None:
    """Show a task's state, question, result and evidence."""
    _print(_call(user, "GET", _path(id)), as_json)


@task.command()
def wait(
    id: Id,
    timeout: Annotated[
        float, typer.Option(min=0, help="Seconds, after which it exits with 3.")
    ] = float("inf"),
    user: User = None,
    as_json: AsJson = False,
) -> None:
    """Wait until a task needs someone, and show it."""
    until = time.monotonic() + timeout

    async def watch(client: "Client") -> Any:
        while True:
            left = max(0, until - time.monotonic())
            found = await client.call("GET", f"{_path(id)}?wait={min(left, 60):.2f}")
            if not _is_running(found) or left < 60:
                return found

    found = _with_client(user, watch)
    _print(found, as_json)
    raise typer.Exit(EXIT_STILL_RUNNING if _is_running(found) else 0)


@task.command()
def steer(
    id: Id,
    text: Annotated[str, typer.Argument(help="What to say.")],
    user: User = None,
    as_json: AsJson = False,
) -> None:
    """Answer a task's question, steer it, or send it back with feedback."""
    _print(_call(user, "POST", f"{_path(id)}/steer", {"text": text}), as_json)


@task.command()
def diff(
    id: Id,
    whole: Annotated[bool, typer.Option("--whole", help="Include the hand-over.")] = False,
    bundle: Annotated[bool, typer.Option("--bundle", help="Write a git bundle.")] = False,
    user: User = None,
    as_json: AsJson = False,
) -> None:
    """Print a task's changes, for `git apply`."""
    if bundle and sys.stdout.isatty() and not as_json:
        raise FreeholdError("A bundle is binary. Send it to a file.")
    form = "bundle" if bundle else "whole" if whole else "diff"
    content = _call(user, "GET", f"{_path(id)}/diff?form={form}")
    if as_json:
        text = None if bundle else content.decode(errors="replace")
        print(json.dumps({"id": id, "diff": text, "base64": base64.b64encode(content).decode()}))
    elif sys.stdout.isatty():
        print(inert(content.decode(errors="replace")), end="")
    else:
        sys.stdout.buffer.write(content)


@task.command()
def accept(id: Id, user: User = None, as_json: AsJson = False) -> None:
    """Close a task as accepted. Nothing is pushed or merged."""
    _print(_call(user, "POST", f"{_path(id)}/accept"), as_json)


@task.command()
def cancel(id: Id, user: User = None, as_json: AsJson = False) -> None:
    """Stop a task for good. Its chat and files are kept."""
    _print(_call(user, "POST", f"{_path(id)}/cancel"), as_json)


def _path(task_id: str) -> str:
    return f"/api/tasks/{quote(task_id, safe='')}"


def _call(user: str | None, method: str, path: str, body: object = None) -> Any:
    return _with_client(user, lambda client: client.call(method, path, body))


def _with_client(user: str | None, work: Callable[["Client"], Awaitable[Any]]) -> Any:
    from freehold.cli.client import connect, connect_with_key

    async def run() -> Any:
        async with connect_with_key(user) or connect(Installation(), user) as client:
            found = await work(client)
            await client.finish_others()
            return found

    return asyncio.run(run())


def _is_running(found: Json) -> bool:
    return bool(found["state"] == "running" or found["waiting_for_slot"])


def _headline(found: Json) -> str:
    state = found["state"]
    if found["waiting_for_slot"]:
        state += " (waiting for a slot)"
    if found["deferred"]:
        state += f" (deferred: {found['deferred']})"
    return f"{found['id']}  {state}  {found['title'] or '(local-only)'}"


def _print(found: Json, as_json: bool) -> None:
    print(json.dumps(found) if as_json else inert("\n".join(_lines(found))))
    if not as_json and any(asked["kind"] != "question" for asked in found["pending"]):
        tell(f"Decide on the task's page, or with: freehold ask --chat {found['chat_id']}")


def _lines(found: Json) -> Iterator[str]:
    yield _headline(found)
    yield from (f"Checkpoint: {note['text']}" for note in found["checkpoints"])
    for review in found["reviews"]:
        findings = "no verdict" if review["findings"] is None else "; ".join(review["findings"])
        yield f"Review {review['cycle']}: {findings or 'clean'}"
    for asked in found["pending"]:
        call = f"{asked['tool']} {json.dumps(asked['arguments'], ensure_ascii=False)}"
        yield f"{asked['kind'].replace('_', ' ').capitalize()}: {asked['question'] or call}"
    for title, key in (("Stopped", "error"), ("Result", "result"), ("The agent says", "claims")):
        if found[key]:
            yield f"{title}: {found[key]}"
    if evidence := found["evidence"]:
        yield f"Files ({evidence['file_count']}):"
        for file in evidence["files"]:
            counts = "" if file["added"] is None else f"  +{file['added']} -{file['removed']}"
            yield f"  {file['path']}{counts}"
        if evidence["omitted"]:
            yield f"Not in the diff: {', '.join(evidence['omitted'])}"
        yield f"Commands ({evidence['command_count']}):"
        for command in evidence["commands"]:
            code = "not seen" if command["exit_code"] is None else command["exit_code"]
            yield f"  [exit {code}] {command['command']}".replace("\n", "\n    ")
    for sent in found["deliveries"]:
        yield f"Return event {sent['state']}: {sent['status']}. {sent['detail']}"
