"""Have the real Claude Code and Codex use Freehold as their model. docs/clients.md has the results.

Run, as root: npm install --prefix FOLDER @anthropic-ai/claude-code @openai/codex
              python -m bench.coding_agents FOLDER

Each is set up with the lines of docs/clients.md, and has an empty home and no other variables.
They run with Freehold and a scripted model in a network namespace that has only loopback.
"""

import argparse
import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from tests.support.clients import documented_lines
from tests.support.installation import Installation, User, table
from tests.support.model import Reply, ScriptedModel, call
from tests.support.namespaces import IN_ISOLATION

MODEL, WINDOW = "box/qwen3:8b", 32768
FITS = "It fits now."
OVERFLOW = Reply(refusal=(400, {"error": {"message": "It exceeds the available context size."}}))
QUIET = {"DISABLE_TELEMETRY": "1", "DISABLE_AUTOUPDATER": "1", "DISABLE_ERROR_REPORTING": "1"}
QUIET_CODEX = """
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
"""


@dataclass(frozen=True)
class Program:
    name: str
    command: str
    #: The tool that runs a command, and its parameter.
    tool: str
    parameter: str
    #: The arguments that take one turn without a terminal, and those for a further turn.
    first_turn: str
    next_turn: str
    #: What it prints once it has understood an overflow. Claude Code compacts and goes on.
    after_overflow: str


PROGRAMS = [
    Program(
        "Claude Code",
        "claude",
        "Bash",
        "command",
        "--permission-mode default -p",
        "--permission-mode default --continue -p",
        FITS,
    ),
    Program(
        "Codex",
        "codex",
        "exec_command",
        "cmd",
        "exec --skip-git-repo-check",
        "exec --skip-git-repo-check resume --last",
        "ran out of room",
    ),
]


class Trial:
    def __init__(self, program: Program, installed: Path, folder: Path, person: User) -> None:
        self.program, self.work = program, folder / "work"
        self.work.mkdir(parents=True)
        (folder / ".codex").mkdir()
        (folder / ".codex/config.toml").write_text(QUIET_CODEX)
        path = f"{installed / 'node_modules/.bin'}:{os.environ['PATH']}"
        self._environment = QUIET | {"HOME": str(folder), "PATH": path}
        self._lines = documented_lines(program.name, str(person.base_url), person.key, MODEL)

    def version(self) -> str:
        return re.findall(r"\d+\.\d+\.\d+", self._run(f"{self.program.command} --version"))[0]

    def calls_a_tool(self, model: ScriptedModel) -> bool:
        program, word = self.program, secrets.token_hex(4)
        (self.work / "word.txt").write_text(word)
        reading = call(program.tool, **{program.parameter: "cat word.txt"})
        script = model.script(
            Reply("I will read it.", [reading], reasoning="The word is in a file."),
            lambda request: f"The word is {word}." if word in str(request) else "I saw no word.",
        )
        output = self._run(f"{self._lines} {program.first_turn} {script.text}")
        if f"The word is {word}." not in output:
            return _failed(output)
        first, second = script.requests[0], script.requests[-1]
        # A request that does not begin with the one before is read again from its start.
        keeps_prefix = second["messages"][: len(first["messages"])] == first["messages"]
        print(f"  first request: {len(script.bodies[0]):,} bytes, {len(first['tools'])} tools")
        keeps_prefix &= first["tools"] == second["tools"]
        print(f"  the next request begins with it: {keeps_prefix}")
        return True

    def compacts_when_full(self, model: ScriptedModel) -> bool:
        """Report that a step has nearly filled the window."""
        usage = {"prompt_tokens": WINDOW - 500, "completion_tokens": 10}
        step = Reply(calls=[call(self.program.tool, **{self.program.parameter: "ls"})], usage=usage)
        steps = iter([step])
        output = self._until_summary(model, lambda: next(steps, "It was not compacted."))
        return FITS in output or _failed(output)

    def knows_an_overflow(self, model: ScriptedModel) -> bool:
        output = self._until_summary(model, lambda: OVERFLOW)
        return self.program.after_overflow in output or _failed(output)

    def _until_summary(self, model: ScriptedModel, otherwise: Callable[[], Reply | str]) -> str:
        """Take a further turn, in which the model writes a summary if it is asked for one."""
        summary = f"summary-{secrets.token_hex(4)}"

        def reply(request: dict[str, list[object]]) -> Reply | str:
            if summary in str(request):
                return FITS
            return summary if "summary" in str(request["messages"][-1]).lower() else otherwise()

        with model.failing(reply):
            return self._run(f"{self._lines} {self.program.next_turn} 'Go on.'")

    def _run(self, lines: str) -> str:
        return subprocess.run(
            ["sh", "-c", lines],
            cwd=self.work,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=60,
        ).stdout


def _failed(output: str) -> bool:
    print(output[-3000:], file=sys.stderr)
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if not given.isolated:
        again = [sys.executable, "-m", "bench.coding_agents", str(given.folder), "--isolated"]
        sys.exit(subprocess.call([*IN_ISOLATION, *again]))
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "This is not isolated."
    outcomes = []
    with tempfile.TemporaryDirectory() as folder, closing(ScriptedModel()) as model:
        settings = table(model, f'"{MODEL}"', f"context = {WINDOW}\nreplay_reasoning = true")
        with closing(Installation(Path(folder, "home"), settings)) as freehold:
            owner = freehold.start().user()
            for program in PROGRAMS:
                key = owner.act("/api/keys", name=program.name, scopes=["openai"])["key"]
                home = Path(folder, program.command)
                trial = Trial(program, given.folder, home, freehold.client(key))
                print(program.name, trial.version(), flush=True)
                for check in (
                    trial.calls_a_tool,
                    trial.knows_an_overflow,
                    trial.compacts_when_full,
                ):
                    outcomes.append(check(model))
                    print(f"  {check.__name__.replace('_', ' ')}: {outcomes[-1]}", flush=True)
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
