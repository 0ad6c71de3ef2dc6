"""One installation for this folder's tests, with a real ntfy and a stand-in for Zulip."""

from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from tests.support import zulip as zulips
from tests.support.installation import Installation, table
from tests.support.monitoring import Ntfy
from tests.support.outside import Outside
from tests.support.unattended import account, reachable

HOOK_SECRET = "whsec_c2VjcmV0LW9mLXRoZS13ZWJob29r"
AGENTS = {
    "gardener": "description: Plants.\ntools: [read_file]\nhands_to: [runner]",
    "runner": "description: Errands.\ntools: [shell]\ndata_class: local-only",
    "ping": "hands_to: [pong]",
    "pong": "hands_to: [ping]",
    "reminder": "tools: [remind, library]",
    "storage": "tools: [shell]",
}
SETTINGS = """
[inbox]
rules = [{{ match = "tomato|roses?", agent = "gardener" }}]
[alerts]
gather_seconds = 0.2
per_hour = 3
max_calls = 2
routes = [{{ labels = {{ job = "zfs*" }}, agent = "storage" }}]
[webhooks.builds]
account = "hooked"
secret = {{ env = "HOOK_SECRET" }}
text = "Say whether the build broke."
agent = "storage"
[outputs.team]
service = "zulip"
channel = "ops"
groups = ["members"]
[outputs.mail]
service = "apprise"
address = {{ env = "APPRISE" }}
groups = ["members"]
[outputs.notes]
service = "vault"
path = "{notes}"
groups = ["members"]
"""


@pytest.fixture(scope="session")
def home(tmp_path_factory, model):
    with ExitStack() as stack:

        def kept(thing):
            return stack.enter_context(closing(thing))

        ntfy, zulip, mail = (
            kept(Ntfy(tmp_path_factory.mktemp("ntfy"))),
            kept(zulips.Zulip()),
            kept(Outside()),
        )
        notes = tmp_path_factory.mktemp("notes")
        freehold = reachable(
            kept(Installation(tmp_path_factory.mktemp("home"))),
            table(model)
            + SETTINGS.format(notes=notes)
            + zulip.table('{ 7 = "keeper", "User8@zulip.example" = "chatter" }')
            + ntfy.output("phone", 'owner = "keeper"')
            + ntfy.output("open-phone", 'owner = "keeper"')
            + ntfy.output("family", 'groups = ["members"]'),
        )
        freehold.environment |= {
            "NTFY_TOKEN": ntfy.token,
            "ZULIP_KEY": zulips.KEY,
            "ZULIP_TOKEN": zulips.TOKEN,
            "HOOK_SECRET": HOOK_SECRET,
            "APPRISE": mail.url.replace("http", "json"),
        }
        for name, fields in AGENTS.items():
            freehold.write(f"agents/{name}.md", f"---\n{fields}\n---\nYou are the {name}.")
        freehold.start()
        people = {name: account(freehold, name) for name in ("keeper", "chatter", "hooked")}
        yield SimpleNamespace(
            freehold=freehold, ntfy=ntfy, zulip=zulip, mail=mail, notes=notes, **people
        )


@pytest.fixture
def member(home):
    return home.freehold.user(kind="terminal")
