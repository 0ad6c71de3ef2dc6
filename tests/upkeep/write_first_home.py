"""Write first_home.tar.gz, by running the first commit that could chat, call tools and ask.

git archive 90478a4 src | tar x -C FOLDER
uv pip install --target FOLDER/src python-frontmatter rfc8785
uv run python -m tests.upkeep.write_first_home FOLDER/src
"""

import json
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.installation import Installation, table
from tests.support.model import ScriptedModel, shell, use

# Only the default wait for an approval is changed, or the pending one would lapse within a year.
PROGRAM = """
from freehold import settings
settings.RunSettings.model_fields["approval_hours"].default = 24 * 365 * 200
settings.RunSettings.model_rebuild(force=True)
settings.Settings.model_fields["runs"].default = settings.RunSettings()
settings.Settings.model_rebuild(force=True)
from freehold.cli.main import main
main()
"""


def write(source, home, model):
    (source / "freehold/server/static/assets").mkdir(parents=True, exist_ok=True)
    first = Installation(home)
    first.write("freehold.toml", table(model))
    first.program = [sys.executable, "-c", PROGRAM]
    first.environment["PYTHONPATH"] = str(source)
    first.run("user", "add", "first")
    key = first.run("key", "create", "first").stdout.strip()
    with closing(first.start()):
        user = first.client(key)
        writing = model.script(
            use("write_file", path="list.txt", content="leeks\n"),
            shell("echo onions >> list.txt; cat list.txt"),
            "The list has leeks and onions.",
        )
        chat = user.ask(f"Write a shopping list. {writing.text}")["chat_id"]
        user.ask(f"Thank you. {model.script('You are welcome.').text}", chat)
        deleted = user.ask(model.script("Soon gone."))["chat_id"]
        assert user.delete(f"/api/chats/{deleted}").is_success
        ordering = model.script(shell("echo ordered >> order.txt", network=True), "Ordered.")
        waiting = user.ask(f"Place the order. {ordering.text}")
        assert waiting["state"] == "waiting"
        first.stop()
    facts = {"key": key, "chat": chat, "waiting": waiting, "script": ordering.text}
    first.write("facts.json", json.dumps(facts | {"model": model.url}))


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, closing(ScriptedModel()) as model:
        (home := Path(folder, "home")).mkdir()
        write(Path(sys.argv[1]), home, model)
        with tarfile.open(Path(__file__).with_name("first_home.tar.gz"), "w:gz") as archive:
            for path in sorted(home.iterdir()):
                archive.add(path, path.name, filter=anonymous)
