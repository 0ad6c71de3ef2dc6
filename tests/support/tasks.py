"""Tasks, and real repositories for them."""

import asyncio
import hashlib
import subprocess

from mcp import Client
from mcp.client.oauth import BearerAuth

from tests.support.model import use

REPORT = use("report", summary="Done.")


def git(folder, *words, **more):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    return subprocess.run(
        ["git", "-C", folder, *identity, *words], check=True, capture_output=True, **more
    ).stdout


def new_repository(folder):
    folder.mkdir(exist_ok=True)
    git(folder, "init", "-b", "main")
    (folder / "sums.sh").write_text("add() { echo $(($1 - $2)); }\n")
    (folder / "test.sh").write_text('. ./sums.sh; [ "$(add 2 2)" = 4 ]\n')
    git(folder, "add", "-A")
    git(folder, "commit", "-m", "Begin")
    return folder


def contents_of(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def submit(user, script, **terms):
    return user.act("/api/tasks", objective=script.text, **terms)


def rested(user, task):
    return user.read(f"/api/tasks/{task['id']}", wait=55)


def steer(user, task, text):
    return rested(
        user, user.act(f"/api/tasks/{task['id']}/steer", text=getattr(text, "text", text))
    )


def reviewed(model, replies, verdicts):
    """A script for the agent, and in turn each verdict for its reviewers, who quote its name."""
    reviews = []

    def reply(request):
        if "verdict" not in [tool["function"]["name"] for tool in request["tools"]]:
            step = sum(message["role"] == "assistant" for message in request["messages"])
            return replies[min(step, len(replies) - 1)]
        reviews.append(request)
        verdict = verdicts[len(reviews) - 1]
        return verdict if isinstance(verdict, str) else use("verdict", findings=verdict)

    return model.script(reply), reviews


def supervising(freehold, key, mode="auto"):
    def call(tool, **arguments):
        async def once():
            async with Client(f"{freehold.url}/mcp", auth=BearerAuth(key), mode=mode) as client:
                return await client.call_tool(tool, arguments)

        result = asyncio.run(once())
        return result.content[0].text if result.is_error else result.structured_content

    return call
