"""The operator's policy files. A change takes effect at the next call, unless it has an error."""

import asyncio
import json
import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from freehold.errors import FreeholdError
from freehold.home import read_text, write_atomically
from freehold.policy.cedar import Rulebook
from freehold.policy.ruling import Proposal, Ruling

FOLDER = "policies"

# An editor that saves a file empties or removes it for a moment, which would drop its forbids.
_SETTLE_SECONDS = 0.2

log = logging.getLogger(__name__)


def read_files(home: Path, drafts: Iterable[Path] = ()) -> dict[str, str]:
    """Read the policy files. A draft file replaces its namesake, and a draft folder all."""
    paths = _files_in(home / FOLDER)
    for draft in drafts:
        paths = _files_in(draft) if draft.is_dir() else paths | {draft.name: draft}
    return {name: read_text(path) for name, path in paths.items()}


def _files_in(folder: Path) -> dict[str, Path]:
    # Unlike glob, this fails on a folder that cannot be read, and does not find it empty.
    paths = folder.iterdir() if folder.exists() else ()
    return {p.name: p for p in paths if p.suffix.lower() == ".cedar" and p.name[0] != "."}


class WatchedPolicy:
    def __init__(self, home: Path, agents: Mapping[str, str]) -> None:
        self.agents = agents
        #: Why the files are not the policy in force.
        self.problem: str | None = None
        self._home = home
        self._last_good = home / "policy-in-force.json"
        #: This is held while the rules or the agents change, so that no call is judged meanwhile.
        self.turn = asyncio.Lock()
        self._seen = self._file_states()
        try:
            self._adopt()
        except (FreeholdError, OSError) as error:
            if not self._last_good.exists():
                raise
            self.files = json.loads(self._last_good.read_bytes())
            self._rulebook = Rulebook(self.files, agents)
            self._keep_last_good(error)

    async def decide(self, proposal: Proposal) -> Ruling:
        return (await self.current()).decide(proposal)

    @contextmanager
    def with_agents(self, agents: Mapping[str, str]) -> Iterator[None]:
        """Check the agents' rules, and adopt them if the block succeeds. Call it with the lock."""
        rulebook = Rulebook(self.files, agents)
        yield
        self._rulebook, self.agents = rulebook, agents

    async def current(self) -> Rulebook:
        async with self.turn:
            while (found := self._file_states()) != self._seen:
                await asyncio.sleep(_SETTLE_SECONDS)
                if self._file_states() == found:
                    try:
                        await asyncio.to_thread(self._adopt)
                    except (FreeholdError, OSError) as error:
                        self._keep_last_good(error)
                    self._seen = found
        return self._rulebook

    def _file_states(self) -> object:
        try:
            states = {name: path.stat() for name, path in _files_in(self._home / FOLDER).items()}
        except OSError as error:
            return str(error)
        return {name: (s.st_ino, s.st_size, s.st_ctime_ns) for name, s in states.items()}

    def _adopt(self) -> None:
        files = read_files(self._home)
        self._rulebook, self.files, self.problem = Rulebook(files, self.agents), files, None
        with suppress(OSError):  # A full disk must not keep a stricter policy from applying.
            write_atomically(self._last_good, json.dumps(files).encode())

    def _keep_last_good(self, error: Exception) -> None:
        self.problem = f"{error} The last good policy stays in force."
        log.error(self.problem)
