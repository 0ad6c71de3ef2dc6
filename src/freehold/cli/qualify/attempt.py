"""Give a job to Freehold's default agent through the API, as a person in the app would."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import quote

import aiohttp

from freehold.agents import SUPERVISOR
from freehold.automation.schedules.service import Definition
from freehold.cli.client import Client
from freehold.cli.qualify.jobs import SECONDS, Job
from freehold.cli.qualify.outcome import TIMES, Outcome, Reminder
from freehold.cli.qualify.scratch import Scratch
from freehold.errors import FreeholdError
from freehold.ledger.events import Json

#: Seconds of idleness to wait for, so that Freehold can finish caching its fixed prompts.
IDLE_AT_FIRST, IDLE_BETWEEN = 6, 1

_INDEXING_SECONDS = 600
_STOP_EVENTS = ("run.ended", "run.waiting", "child.asked")


async def start_model(scratch: Scratch, idle_seconds: float) -> None:
    """Greet the model, so that no job's time includes loading it."""
    async with scratch.new_person() as client:
        name = (await client.call("GET", "/api/options"))["default_model"]
        hello = {"model": name, "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
        if scratch.model_ports:
            # A server may cache only its latest prompt, so that must be the one that the jobs have.
            hello = {"model": SUPERVISOR, "messages": hello["messages"], "memory": "off"}
        await client.call("POST", "/v1/chat/completions", hello)
    await scratch.until_idle(idle_seconds)


async def attempt(scratch: Scratch, job: Job, idle_seconds: float) -> Outcome:
    """Run a job. Timing starts once it is set up and the server has been idle for a while."""
    scratch.house.reset(job.pages)
    async with scratch.new_person() as client:
        person = _SimulatedUser(client, job)
        await person.prepare()
        await scratch.until_idle(idle_seconds)
        outcome = await person.converse(job.messages(scratch.house.address))
        outcome.home = scratch.house.state
        return outcome


@dataclass
class _SimulatedUser:
    client: Client
    job: Job
    _chat: str = ""
    _uploads: list[str] = field(default_factory=list)
    _runs: list[str] = field(default_factory=list)

    async def prepare(self) -> None:
        call = self.client.call
        await call("PATCH", "/api/me", {"timezone": self.job.zone})
        for text in self.job.memories:
            await call("POST", "/api/memories", {"text": text})
        for title, text in self.job.documents.items():
            await call("POST", "/api/documents", {"title": title, "text": text})
        for name, content in self.job.files.items():
            form = aiohttp.FormData()
            form.add_field("file", content, filename=name)
            async with self.client.sending("POST", "/api/files", data=form) as response:
                self._uploads.append((await response.json())["id"])
        deadline = time.monotonic() + _INDEXING_SECONDS
        while (knowledge := await call("GET", "/api/knowledge"))["pending"]:
            if knowledge["problem"] or time.monotonic() > deadline:
                reason = knowledge["problem"] or "It took too long."
                raise FreeholdError(f"The job's documents were not indexed. {reason}")
            await asyncio.sleep(0.2)
        self._chat = f"/api/chats/{(await call('POST', '/api/chats', {}))['id']}"

    async def converse(self, messages: list[str]) -> Outcome:
        outcome, began = Outcome(), time.monotonic()
        with suppress(TimeoutError):
            async with asyncio.timeout(SECONDS + 1):
                for text in messages:
                    run = await self._say(text)
                    questions = [asked["question"] or asked["reason"] for asked in run["pending"]]
                    outcome.answers.append(run["answer"] or " ".join(questions))
                    outcome.error = run["error"] or run["deferred"]
                    if run["state"] != "done":
                        break
        outcome.seconds = time.monotonic() - began
        for run_id in self._runs:
            with suppress(FreeholdError):  # It has usually ended already.
                await self.client.call("POST", f"/api/runs/{run_id}/cancel")
            outcome.transcript += await self._transcript(run_id, outcome.began)
        await self._collect(outcome)
        return outcome

    async def _say(self, text: str) -> Json:
        """Send a message. Return the run once it ends, or waits for more than an approval."""
        said = {"text": text, "files": [] if self._runs else self._uploads}
        run_id = (await self.client.call("POST", f"{self._chat}/messages", said))["run_id"]
        self._runs.append(run_id)
        run: Json = {}
        async with aclosing(self.client.events(run_id)) as events:
            async for name, event in events:
                if name != "ledger" or event["type"] not in _STOP_EVENTS:
                    continue
                run = await self.client.call("GET", f"/api/runs/{run_id}")
                asks = any(asked["kind"] != "approval" for asked in run["pending"])
                if event["type"] == "run.ended" or asks or run["deferred"]:
                    break
                for asked in run["pending"]:
                    await self._decide(asked)
        return run

    async def _decide(self, asked: Json) -> None:
        """Approve everything, except a command's connection to the world outside the job."""
        hosts = asked["arguments"].get("hosts") or []
        inside = all(str(host).partition(":")[0] == "127.0.0.1" for host in hosts)
        verdict = {"verdict": "approve" if inside else "deny"}
        await self.client.call("POST", f"/api/decisions/{asked['id']}", verdict)

    async def _collect(self, outcome: Outcome) -> None:
        messages = (await self.client.call("GET", self._chat))["messages"]["items"]
        names = {file["path"]: file["name"] for one in messages for file in one["files"]}
        async for path in self._paths("."):
            address = f"{self._chat}/workspace/content?path={quote(path)}"
            # A new file with an attachment's name must not pass for that attachment.
            name = names.get(path) or (f"./{path}" if path in self.job.files else path)
            async with self.client.sending("GET", address) as response:
                outcome.files[name] = await response.read()
        for status in ("verified", "proposed"):
            memories = await self._items(f"/api/memories?status={status}")
            outcome.memories += [memory["text"] for memory in memories]
        for schedule in await self._items("/api/schedules"):
            definition = Definition.model_validate(schedule["definition"])
            times = definition.times(datetime.now(UTC), TIMES)
            outcome.reminders.append(Reminder(definition.text, times))
            # It would otherwise come due in the middle of a later job.
            await self.client.call("DELETE", f"/api/schedules/{schedule['id']}")

    async def _paths(self, folder: str) -> AsyncIterator[str]:
        for entry in await self._items(f"{self._chat}/workspace?path={quote(folder)}"):
            if entry["kind"] == "file":
                yield entry["path"]
            elif entry["kind"] == "folder":
                async for path in self._paths(entry["path"]):
                    yield path

    async def _items(self, path: str) -> list[Json]:
        return list((await self.client.call("GET", path))["items"])

    async def _transcript(self, run_id: str, began: datetime) -> list[str]:
        lines = []
        async with aclosing(self.client.events(run_id)) as events:
            async for name, event in events:
                if name != "ledger":
                    continue
                if line := _describe(event["type"], event["data"]):
                    lines.append(f"{event['at'] / 1000 - began.timestamp():5.1f}s {line}")
                if event["type"] == "run.ended":
                    break
        return lines


def _describe(kind: str, data: Json) -> str | None:
    tokens = "[{prompt_tokens} in, {cached_tokens} cached, {output_tokens} out]"
    match kind:
        case "run.started":
            return f"person: {data['text']}"
        case "model.replied":
            thought = f"(thinks: {data['reasoning']}) " if data["reasoning"] else ""
            calls = "".join(f" -> {call['name']} {call['arguments']}" for call in data["calls"])
            return f"model {tokens.format_map(data)}: {thought}{data['text']}{calls}"
        case "aside.replied":
            return f"aside, {data['purpose']} {tokens.format_map(data)}: {data['text']}"
        case "call.judged":
            return f"call {data['tool']} {data['arguments']}: {data['outcome']}"
        case "call.finished":
            return f"result, {data['status']}: {data['text']}"
        case "prompt.noted":
            return f"note: {data['note']}"
        case "model.corrected":
            return f"corrected, {data['reason']}: {data['note']}"
        case "model.failed":
            return f"model failed: {data['error']}"
        case "run.ended":
            return f"{data['state']}: {data['error'] or data['partial']}".removesuffix(": ")
    return None
