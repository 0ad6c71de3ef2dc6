"""The official MCP conformance suite's server scenarios, against a real Freehold's `/mcp`.

Run: python -m bench.conformance_server

The suite sends no key, so a relay adds one. It calls tools by fixed names, so this Freehold is
started with two more.
"""

import json
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import httpx
from starlette.requests import Request
from starlette.responses import Response

from tests.support.installation import Installation, table
from tests.support.model import ScriptedModel
from tests.support.serving import Serving

OF_TOOLS = ["tools-list", "tools-call-simple-text", "tools-call-error", "dns-rebinding-protection"]
#: The base protocol, and tools, which are all that `/mcp` declares.
SCENARIOS = {
    "0.1.16": ["server-initialize", "ping", *OF_TOOLS],
    "0.2.0-alpha.12": ["server-stateless", "http-header-validation", "caching", *OF_TOOLS],
}


def run_freehold() -> None:
    from freehold.cli.main import main
    from freehold.errors import FreeholdError
    from freehold.server.mcp.protocol import TOOLS
    from freehold.server.mcp.tasks import ListTasks
    from freehold.server.mcp.tool import McpTool

    class Failing(McpTool):
        """Fails."""

        async def run(self, app, person):
            raise FreeholdError("This tool always fails.")

    TOOLS.update(test_simple_text=ListTasks, test_error_handling=Failing)
    main()


def relay_to(url: str, key: str):
    async def relay(scope, receive, send):
        if scope["type"] != "http":
            return
        request = Request(scope, receive)
        headers = [*request.headers.raw, (b"authorization", f"Bearer {key}".encode())]
        async with httpx.AsyncClient() as http:
            body = await request.body()
            reply = await http.send(
                httpx.Request(request.method, url, headers=headers, content=body)
            )
        kind = reply.headers.get("content-type")
        await Response(reply.content, reply.status_code, media_type=kind)(scope, receive, send)

    return relay


def checks_of(release: str, scenario: str, url: str) -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        suite = ["npx", "--yes", f"@modelcontextprotocol/conformance@{release}", "server"]
        options = ["--url", url, "--scenario", scenario, "--output-dir", folder]
        options += ["--spec-version", "2026-07-28"] * ("alpha" in release)
        subprocess.run([*suite, *options], cwd=folder, capture_output=True, check=False)
        (path,) = Path(folder).rglob("checks.json")
        return json.loads(path.read_text())


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(ScriptedModel()) as model,
        closing(Installation(Path(folder, "home"), table(model))) as freehold,
    ):
        freehold.program = [sys.executable, "-m", __spec__.name]
        key = freehold.start().user().key
        with closing(Serving(lambda: relay_to(f"{freehold.url}/mcp", key))) as relay:
            for release, scenarios in SCENARIOS.items():
                for scenario in scenarios:
                    checks = checks_of(release, scenario, f"{relay.url}/mcp")
                    passed = sum(check["status"] == "SUCCESS" for check in checks)
                    print(f"{release} {scenario}: {passed} checks pass")
                    for check in checks:
                        if check["status"] in ("FAILURE", "WARNING"):
                            print(f"  {check['status']} {check['id']}: {check.get('errorMessage')}")


if __name__ == "__main__":
    run_freehold() if sys.argv[1:] else main()
