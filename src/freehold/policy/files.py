"""The policy in force. A changed file takes effect at the next call, unless it has an error."""

import asyncio
import json
import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from freehold.errors import FreeholdError
from freehold.home import operator_folder, read_text, write_atomically
from freehold.policy.cedar import Rulebook
from freehold.policy.central import central_rules
from freehold.policy.ruling import Proposal, Ruling

FOLDER = "policies"
#: The home's copy of the last files that had no error, and the name that older versions gave it.
LAST_GOOD, OLD_LAST_GOOD = "last-good-policy.json", "policy-in-force.json"

# An editor that saves a file empties or removes it for a moment, which would drop its forbids.
_SETTLE_SECONDS = 0.2

log = logging.getLogger(__name__)


def read_files(home: Path, drafts: Iterable[Path] = ()) -> dict[str, str]:
    """Read the policy files. A draft file replaces its namesake, and a draft folder all."""
    paths = _files_in(operator_folder(home) / FOLDER)
    for draft in drafts:
        paths = _files_in(draft) if draft.is_dir() else paths | {draft.name: draft}
    return {name: read_text(path) for name, path in paths.items()}


def valid_files(folder: Path, home: Path | None = None) -> dict[str, str]:
    """Return a folder's policy files, or if they have an error, the home's last good ones."""
    try:
        files = {name: read_text(path) for name, path in _files_in(folder / FOLDER).items()}
        central_rules(files)
    except (FreeholdError, OSError):
        if (last_good := _last_good(home or folder)) is None:
            raise
        return last_good
    return files


def was_started(home: Path) -> bool:
    return _last_good(home) is not None


def _last_good(home: Path) -> dict[str, str] | None:
    paths = (home / name for name in (OLD_LAST_GOOD, LAST_GOOD))
    return next((json.loads(path.read_bytes()) for path in paths if path.exists()), None)


def _files_in(folder: Path) -> dict[str, Path]:
    # Unlike glob, this fails on a folder that cannot be read, and does not find it empty.
    paths = folder.iterdir() if folder.exists() else ()
    return {p.name: p for p in paths if p.suffix.lower() == ".cedar" and p.name[0] != "."}


class WatchedPolicy:
    def __init__(self, home: Path, agents: Mapping[str, str], saved: Mapping[str, str]) -> None:
        #: The agents' rules, and the policies that were saved on the page.
        self.agents, self.saved = agents, saved
        #: Why the files are not the policy in force.
        self.problem: str | None = None
        self._home = home
        #: This is held while the rules or the agents change, so that no call is judged meanwhile.
        self._turn = asyncio.Lock()
        self._seen = self._file_states()
        try:
            self._adopt()
        except (FreeholdError, OSError) as error:
            if (last_good := _last_good(home)) is None:
                raise
            self.files, self._rulebook = last_good, Rulebook(last_good, agents, saved)
            self._keep_last_good(error)

    async def decide(self, proposal: Proposal) -> Ruling:
        return (await self.current()).decide(proposal)

    async def change(
        self, agents: Mapping[str, str], saved: Mapping[str, str], together: Callable[[], None]
    ) -> None:
        """Adopt other rules. No call is judged between that and the call of `together`."""
        async with self._turn:
            self._rulebook = await asyncio.to_thread(Rulebook, self.files, agents, saved)
            self.agents, self.saved = agents, saved
            together()

    async def current(self) -> Rulebook:
        async with self._turn:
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
            paths = _files_in(operator_folder(self._home) / FOLDER)
            states = {name: path.stat() for name, path in paths.items()}
        except OSError as error:
            return str(error)
        return {name: (s.st_ino, s.st_size, s.st_ctime_ns) for name, s in states.items()}

    def _adopt(self) -> None:
        files = read_files(self._home)
        self._rulebook = Rulebook(files, self.agents, self.saved)
        self.files, self.problem = files, None
        with suppress(OSError):  # A full disk must not keep a stricter policy from applying.
            write_atomically(self._home / LAST_GOOD, json.dumps(files).encode())

    def _keep_last_good(self, error: Exception) -> None:
        self.problem = f"{error} The last good policy stays in force."
        log.error(self.problem)
