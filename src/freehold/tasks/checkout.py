"""A task's checkout, and Freehold's own copy of the repository, which the agent cannot reach.

The agent controls the checkout's `.git`, so evidence never comes from there. Git runs outside the
sandbox only to read the operator's repository.
"""

import asyncio
import logging
import os
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from freehold.errors import FreeholdError, Invalid, NotFound, TooLarge
from freehold.ledger.events import ChangedFile
from freehold.settings.page import PagePath, path_for_use
from freehold.workspace.files import Workspace
from freehold.workspace.sandbox import Launch, Sandbox, kill, watched

MAX_BYTES = 256 << 20
GIT_SECONDS = 900

_STORE = "store.git"
_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": "/dev/null",
    "GIT_CONFIG_NOSYSTEM": "1",
    # A repository's own configuration can name a program to fetch with, or to watch its files.
    "GIT_NO_LAZY_FETCH": "1",
    **{f"GIT_{role}_NAME": "Freehold" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "freehold@localhost" for role in ("AUTHOR", "COMMITTER")},
}
_ANY_OWNER = ("-c", "safe.directory=*", "-c", "core.fsmonitor=false")

# In the store, `start` is the source's commit, and `base` is that with the hand-over.
_PATCH = """
git read-tree start
git apply --cached --whitespace=nowarn handover
git branch -f base "$(git commit-tree -p start -m 'Hand over unpublished work' "$(git write-tree)")"
"""
_BUNDLE = """
heads=$(git bundle list-heads handover | cut -d' ' -f2)
head=$(grep -x HEAD <<<"$heads" || echo "$heads")
[ "$(wc -l <<<"$head")" = 1 ] || { echo "it has several branches, and no HEAD" >&2; exit 1; }
git -c fetch.fsckObjects fetch -q --no-tags ./handover "+$head:refs/heads/base"
shared=$(git merge-base start base) || { echo "their histories do not meet" >&2; exit 1; }
git branch -f start "$shared"
"""
# Files are checked out and read back byte for byte, whatever a .gitattributes says.
_CLONE = """
unset GIT_DIR GIT_INDEX_FILE
git init -q --template= --object-format="$(git -C store.git rev-parse --show-object-format)" "$1"
for info in "$1/.git/info" store.git/info; do
  mkdir -p "$info"
  echo /.freehold/ > "$info/exclude"
  echo '* !diff -text -eol -ident -filter -working-tree-encoding' > "$info/attributes"
done
git -C "$1" fetch -q --update-shallow --no-write-fetch-head "$PWD/store.git" "base:refs/heads/$2"
git -C "$1" checkout -q "$2"
git -C "$1" config user.name Freehold
git -C "$1" config user.email freehold@localhost
git -C store.git rev-parse start
"""
# Git takes a new repository inside for a submodule, unless the index has a file in it.
# What the agent added in spite of a .gitignore is in its own index, and counts.
_SNAPSHOT = """
cd "$1"
export GIT_WORK_TREE=$PWD GIT_LITERAL_PATHSPECS=1
git read-tree base
empty=$(git hash-object -w /dev/null)
for _ in 1 2 3; do
  git ls-files -zo --exclude-standard | sed -zn "s|^.*/$|100644 $empty\\t&.freehold-seed|p" |
    git update-index -z --index-info
done
git add -A
{ GIT_INDEX_FILE=.git/index git ls-files -zci --exclude-standard 2>/dev/null || true; } |
  while IFS= read -rd '' path; do [ ! -f "$path" ] || git add -f -- "$path"; done
printf '%s\\0' "$(git commit-tree -p base -m "$2" "$(git write-tree)")"
git ls-files -zoi --exclude-standard --directory --no-empty-directory
git ls-files -zs | sed -zn 's/^160000 [^\\t]*\\t//p' |
  while IFS= read -rd '' path; do [ -z "$(ls -A -- "$path")" ] || printf '%s/\\0' "$path"; done
"""
_EXPORT = """
git branch -f "$2" "$1"
git bundle create -q - "start..$2"
"""

log = logging.getLogger(__name__)


def source_path(home: Path, given: str) -> Path:
    """Return a repository's folder. One from the page must not lead to a repository elsewhere."""
    source = path_for_use(home, given)
    if isinstance(given, PagePath):
        own = source / ".git" if os.path.lexists(source / ".git") else source
        objects = own / "objects"
        pointers = own / "commondir", objects / "info" / "alternates"
        links = (own, objects, objects / "pack")
        if own.is_file() or any(map(os.path.lexists, pointers)) or any(map(os.path.islink, links)):
            raise Invalid("Its history is kept in another folder. Give an ordinary clone.")
    return source


async def resolve(source: Path, name: str, revision: str) -> str:
    try:
        if await _git("-C", source, "rev-parse", "--show-prefix"):
            raise Invalid("It is a folder inside one.")
    except Invalid as error:
        raise Invalid(
            f"The repository {name} cannot be read. Its path must be the top of one."
        ) from error
    try:
        return await _git(
            "-C", source, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"
        )
    except Invalid as error:
        raise NotFound(f"The repository {name} has no revision {revision}.") from error


@dataclass(frozen=True)
class Checkout:
    sandbox: Sandbox
    #: `workspace` is the agent's, and `own` holds Freehold's copy of the repository.
    workspace: Workspace
    own: Workspace

    async def create(
        self, name: str, source: Path, commit: str, branch: str, handover: bytes | None
    ) -> str:
        """Copy only that commit's history. Return the commit, or a bundle's merge base with it."""
        self.sandbox.require(self.workspace)
        store, hashes = self.own.root / _STORE, "sha1" if len(commit) == 40 else "sha256"
        await _git("init", "-q", "--bare", "--template=", f"--object-format={hashes}", store)
        try:
            await _git(
                *("-C", store, "fetch", "-q", "--no-tags", "--update-shallow"),
                "--upload-pack=git -c 'safe.directory=*' upload-pack",
                *(source, f"{commit}:refs/heads/start", f"{commit}:refs/heads/base"),
                into=self.own,
            )
        except Invalid as error:
            await self._require_room()
            log.warning("The repository %s could not be copied: %s", name, error)
            raise Invalid(
                f"The repository {name} cannot be copied. Is it a partial clone?"
            ) from error
        if handover is not None:
            await self._apply_handover(handover)
        await asyncio.to_thread(self.workspace.create)
        root = str(self.workspace.root)
        try:
            return (await self._run(_CLONE, root, branch, writable=[root])).decode().strip()
        finally:
            await self._require_room()

    async def snapshot(self, message: str) -> tuple[str, list[str]]:
        """Commit the checkout's files in the store. Return the commit, and what it leaves out."""
        root = str(self.workspace.root)
        output = await self._run(_SNAPSHOT, root, message, readable=[root])
        commit, *omitted = output.decode(errors="replace").split("\0")[:-1]
        return commit, [path for path in omitted if not path.startswith(".freehold/")]

    async def changes(self, commit: str) -> list[ChangedFile]:
        listed = await self._run('git diff --numstat --no-renames -z base "$1"', commit)
        rows = (row.split("\t", 2) for row in listed.decode(errors="replace").split("\0")[:-1])
        return [
            ChangedFile(path=path, **{} if added == "-" else {"added": added, "removed": removed})
            for added, removed, path in rows
        ]

    async def diff(self, commit: str, *, whole: bool = False, binary: bool = True) -> bytes:
        """Return what the agent changed. With `whole`, include the hand-over."""
        flags, base = ["--binary"] if binary else [], "start" if whole else "base"
        return await self._run('git diff --no-ext-diff "$@" --', *flags, base, commit)

    async def bundle(self, commit: str, branch: str) -> bytes:
        return await self._run(_EXPORT, commit, branch)

    async def _require_room(self) -> None:
        if self.workspace.meter:
            await asyncio.to_thread(self.workspace.meter.require_room_for_checkout)

    async def _apply_handover(self, handover: bytes) -> None:
        is_bundle = handover.startswith((b"# v2 git bundle", b"# v3 git bundle"))
        if not is_bundle:
            handover = _normalise_patch(handover)
        await asyncio.to_thread(self.own.write, "handover", handover)
        try:
            await self._run(_BUNDLE if is_bundle else _PATCH)
        except Invalid as error:
            kind = "bundle" if is_bundle else "patch"
            raise Invalid(f"The {kind} does not apply to that revision: {error}") from error
        (self.own.root / "handover").unlink()

    async def _run(
        self,
        script: str,
        *words: str | Path,
        readable: Sequence[str] = (),
        writable: Sequence[str] = (),
    ) -> bytes:
        launch = Launch(
            ["bash", "-euo", "pipefail", "-c", script, "git", *map(str, words)],
            environment=_ENVIRONMENT
            | {"GIT_DIR": f"/workspace/{_STORE}", "GIT_INDEX_FILE": "/tmp/index"},
            readable=readable,
            writable=writable,
            keeps_stdin_open=True,
        )
        return await _finish(await self.sandbox.start(self.own, launch))


def _normalise_patch(patch: bytes) -> bytes:
    patch = patch.removeprefix(b"\xef\xbb\xbf")
    if b"\0" in patch[:100]:
        raise Invalid("The patch is not UTF-8. Write it with: git diff --output=FILE")
    # Git ends its own lines with LF, whatever the files use.
    if patch.count(b"\n") == patch.count(b"\r\n"):
        patch = patch.replace(b"\r\n", b"\n")
    return patch if patch.endswith(b"\n") else patch + b"\n"


async def _git(*words: str | Path, into: Workspace | None = None) -> str:
    if not (git := shutil.which("git")):
        raise FreeholdError("A task with a repository needs git, which is not installed.")
    start = partial(
        asyncio.create_subprocess_exec,
        *(git, *_ANY_OWNER, *words),
        env=_ENVIRONMENT | {"PATH": os.environ.get("PATH", os.defpath)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    process = await (watched(into, start) if into else start())
    return (await _finish(process)).decode().strip()


async def _finish(process: asyncio.subprocess.Process) -> bytes:
    assert process.stdout
    assert process.stderr
    output, errors = bytearray(), asyncio.create_task(process.stderr.read())
    try:
        async with asyncio.timeout(GIT_SECONDS):
            while chunk := await process.stdout.read(1 << 20):
                output += chunk
                if len(output) > MAX_BYTES:
                    raise TooLarge(f"The changes are over the limit of {MAX_BYTES >> 20} MiB.")
            if await process.wait():
                reason = (await errors).replace(b"\0", b"").decode(errors="replace")
                raise Invalid(" ".join(reason.split())[-600:])
    except TimeoutError:
        raise FreeholdError(f"Git took over {GIT_SECONDS} seconds.") from None
    finally:
        errors.cancel()
        if process.returncode is None:
            kill(process)
    return bytes(output)
