"""The client scenarios of the official MCP conformance suite, against a real Freehold.

Run: python -m bench.conformance [--verbose] [RELEASE ...]

The suite starts a server for each scenario, and a client command for each. Those commands only
hand their scenarios over, so that one Freehold, with a person for each server, plays them all.
"""

import json
import re
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import httpx

from tests.support.installation import Installation, table
from tests.support.model import ScriptedModel, use

#: Each release, with the protocol that its scenarios are chosen and run for. None takes them all.
RELEASES = {"0.1.16": None, "0.2.0-alpha.12": "2026-07-28"}
#: The suite compares a client's id with this. Nothing fetches it.
METADATA_URL = "https://conformance-test.local/client-metadata.json"
#: The person gives up after so many, as a server can go on asking for ever.
SIGN_INS = 3
SAMPLES = {"string": "text", "number": 2, "integer": 2, "boolean": True, "array": [], "object": {}}


def issuer_of(url: str) -> str:
    """An operator knows where the client is registered, but not every scenario says."""
    server = httpx.URL(url)
    metadata = server.copy_with(path=f"/.well-known/oauth-protected-resource{server.path}")
    return httpx.get(metadata).json()["authorization_servers"][0]


def settings_for(name: str, url: str, scenario: str, context: dict) -> str:
    oauth = {"client_metadata_url": METADATA_URL}
    if "client_id" in context:
        oauth |= {"client_id": context["client_id"]}
        oauth |= {"issuer": context.get("issuer") or issuer_of(url)}
    if "client-credentials" in scenario:
        oauth |= {"grant": "client_credentials"}
    lines = [f"[mcp.{name}]", f'url = "{url}"', f'groups = ["{name}"]']
    lines += [f"oauth.{key} = {json.dumps(value)}" for key, value in oauth.items()]
    if "client_secret" in context:
        lines.append(f'oauth.client_secret = {{ env = "SECRET_{name}" }}')
    return "\n".join(lines) + "\n"


def filled_in(schema: dict) -> dict:
    """The required fields, and no others."""
    fields = schema.get("properties", {})
    return {name: SAMPLES.get(fields[name].get("type")) for name in schema.get("required", [])}


class Person:
    """Signs in when asked to, approves every call, and accepts every form."""

    def __init__(self, freehold, model, server):
        self._user, self._model, self._server = freehold.user("members", server), model, server
        self._sign_ins = 0
        #: What Freehold told them.
        self.notes = []

    def play(self, context: dict) -> None:
        tools = self.list_tools()
        dictated = [
            (f"{self._server}__{wanted['name']}", wanted["arguments"])
            for wanted in context.get("toolCalls", [])
        ]
        for name, arguments in dictated or [(name, None) for name in tools]:
            self.call(name, arguments)

    def list_tools(self) -> list[str]:
        while True:
            (server,) = self._user.read("/api/tool-servers")["items"]
            self.notes.append(f"Server: {server['state']}. {server['problem'] or ''}")
            if server["state"] != "needs_sign_in" or not self._sign_in():
                return [tool["name"] for tool in server["tools"]]

    def call(self, name: str, arguments: dict | None = None) -> None:
        def reply(request):
            declared = {t["function"]["name"]: t["function"] for t in request["tools"]}
            if name.endswith("__json_schema_echo"):  # It asks for its sibling's schema, as seen.
                sibling = declared[f"{self._server}__json_schema_2020_12_tool"]
                return use(name, schema=sibling["parameters"])
            given = filled_in(declared[name]["parameters"]) if arguments is None else arguments
            return use(name, **given)

        while True:
            run = self._user.ask(script := self._model.script(reply, "Done."))
            while run["state"] == "waiting":
                run = self._settle(run)
            self.notes.append(f"{name}: {script.results}")
            if "needs the user to sign in" not in str(script.results) or not self._sign_in():
                return

    def _settle(self, run):
        decision = run["pending"][0]
        if decision["kind"] == "question":
            return self._user.decide(run, answer=filled_in(decision["form"]))
        self.notes.append(f"Decision: {decision['reason']}")
        return self._user.decide(run, "approve" if decision["kind"] == "approval" else "skip")

    def _sign_in(self) -> bool:
        self._sign_ins += 1
        if self._sign_ins > SIGN_INS:
            return False
        reply = self._user.post(f"/api/tool-servers/{self._server}/sign-in")
        if reply.is_success:
            returned_to = httpx.get(reply.json()["url"]).headers["location"]
            reply = self._user.post("/api/tool-servers/signed-in", json={"url": returned_to})
        self.notes.append(f"Sign-in: {reply.status_code} {reply.text}")
        return reply.is_success


def play(handed: list[dict], folder: Path) -> dict[str, list[str]]:
    servers = {f"s{number}": given for number, given in enumerate(handed)}
    settings = "".join(settings_for(name, **given) for name, given in servers.items())
    notes = {}
    with (
        closing(ScriptedModel()) as model,
        closing(Installation(folder / "home", table(model) + settings)) as freehold,
    ):
        for name, given in servers.items():
            freehold.environment[f"SECRET_{name}"] = given["context"].get("client_secret", "")
        freehold.start()
        for name, given in servers.items():
            person = Person(freehold, model, name)
            person.play(given["context"])
            notes[given["scenario"]] = person.notes
    return notes


def run_suite(release: str, folder: Path) -> dict[str, list[str]]:
    """Leaves the suite's checks in the folder, and returns the notes of each scenario."""
    program = ["npx", "--yes", f"@modelcontextprotocol/conformance@{release}"]
    listing = subprocess.check_output([*program, "list", "--client"], text=True)
    protocol = RELEASES[release]
    count = sum((protocol or "") in found for found in re.findall(r"- \S+ \[(.*)\]", listing))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(300)
        client = f"{sys.executable} -m bench.conformance_client {listener.getsockname()[1]}"
        command = [*program, "client", "--suite", "all", "--command", client]
        command += ["--timeout", "1800000", "--output-dir", str(folder)]
        command += ["--spec-version", protocol] if protocol else []
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, **quiet), ExitStack() as waiting:
            clients = [waiting.enter_context(listener.accept()[0]) for _ in range(count)]
            return play([json.load(client.makefile()) for client in clients], folder)


def report(scenario: str, folder: Path, notes: list[str], verbose: bool) -> bool:
    """A warning fails a scenario, as it does in the suite. So does having no check that passed."""
    (saved,) = folder.glob(f"{scenario}-????-??-??T*/checks.json")
    checks = json.loads(saved.read_text())
    faults = [
        f"{check['status']} {check['id']}: {check.get('errorMessage') or check['description']}"
        for check in checks
        if check["status"] in ("FAILURE", "WARNING")
    ]
    passed = not faults and any(check["status"] == "SUCCESS" for check in checks)
    skipped = sum(check["status"] == "SKIPPED" for check in checks)
    print(f"{'ok  ' if passed else 'FAIL'}  {scenario}" + f" ({skipped} skipped)" * bool(skipped))
    for line in faults + notes if verbose or not passed else []:
        print(f"      {line}")
    return passed


def main() -> None:
    verbose = "--verbose" in sys.argv
    for release in [word for word in sys.argv[1:] if word != "--verbose"] or RELEASES:
        with tempfile.TemporaryDirectory() as folder:
            notes = run_suite(release, Path(folder))
            results = [report(name, Path(folder), notes[name], verbose) for name in sorted(notes)]
        print(f"Release {release}: {sum(results)} of {len(results)} scenarios pass", flush=True)


if __name__ == "__main__":
    main()
