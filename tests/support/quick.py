"""The quick tier: the files that `scripts/test --quick` runs, without their PostgreSQL cases.

A file belongs here if it needs no browser, no real model and no server but Freehold's own, and if
its tests take well under a second each.
"""

from pathlib import Path

TESTS = Path(__file__).parents[1]
#: For each folder, its files without `test_` and `.py`.
_FILES = {
    ".": "app docs imports settings vault",
    "accounts": "people",
    "agents": "files",
    "context": "layers",
    "ledger": "verify",
    "memory": "memories",
    "models": "stream",
    "policy": "cedar fewer_prompts narrowing outcomes",
    "reader": "html text",
    "runs": "branches chats decisions follow loop odd_replies progress targets transcript",
    "server": "accounts openai requests",
    "speech": "sentences",
    "store": "writes",
    "times": "reading",
    "tools": "editing gateway reading",
}
QUICK = {
    TESTS / folder / f"test_{name}.py" for folder, names in _FILES.items() for name in names.split()
}
