import getpass
import json
import os
import socket
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from freehold.store.schema import new_id
from tests.support.installation import eventually, free_port
from tests.support.outside import Outside
from tests.support.tasks import REPORT, rested, submit

pytestmark = pytest.mark.xdist_group("returns")

RECEIVER = Path(__file__).parents[2] / "deploy/freehold-receive"


class Sshd:
    """A real SSH server on loopback, whose one key is tied to the shipped receiver."""

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        for name in ("host", "sender"):
            subprocess.run(
                ["ssh-keygen", "-qN", "", "-t", "ed25519", "-f", folder / name], check=True
            )
        forced = f"{RECEIVER} touch {folder}/{{thread}}:{{message}}"
        (folder / "keys").write_text(
            f'restrict,command="{forced}" {(folder / "sender.pub").read_text()}'
        )
        (folder / "known").write_text(
            f"[127.0.0.1]:{self.port} {(folder / 'host.pub').read_text()}"
        )
        options = {"ListenAddress": f"127.0.0.1:{self.port}", "HostKey": folder / "host"}
        options |= {"AuthorizedKeysFile": folder / "keys", "StrictModes": "no", "PidFile": "none"}
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
        flags = [f"-o{name}={value}" for name, value in options.items()]
        self._process = subprocess.Popen(["/usr/sbin/sshd", "-Df", os.devnull, *flags])
        eventually(self._listens)

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def close(self):
        self._process.terminate()
        self._process.wait()


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    with closing(Sshd(tmp_path_factory.mktemp("ssh"))) as server:
        yield server


@pytest.fixture(scope="module")
def hook(keep):
    return keep(Outside())


@pytest.fixture(scope="module")
def site(install_for_module, sshd, hook):
    write = [
        "bash",
        "-c",
        f'printf "%s\\n" "$@" "$HOOK" > {sshd.folder}/said',
        "-",
        "{thread}",
        "{message}",
    ]
    site = install_for_module(
        f"""[returns]
        hook = {{ url = "{hook.url}", secret = {{ env = "HOOK" }} }}
        local.command = {json.dumps(write)}
        slow = {{ command = ["sleep", "5"], timeout = 0.1 }}
        slower.command = ["sleep", "5"]
        broken.command = ["bash", "-c", "echo No such thread >&2; exit 1"]
        [returns.remote]
        ssh = "{getpass.getuser()}@127.0.0.1:{sshd.port}"
        identity = "{sshd.folder}/sender"
        known_hosts = "{sshd.folder}/known"
        """
    )
    site.environment["HOOK"] = "a plain secret"
    return site.start()


def delivery(site, model, notify, until=("sent", "failed", "uncertain")):
    user = site.user()
    task = submit(user, model.script(REPORT), notify=notify, thread="t-1")

    def settled():
        return [sent for sent in rested(user, task)["deliveries"] if sent["status"] in until]

    return user, task, eventually(settled)[0]


def test_a_command_gets_the_id_and_the_state_here_or_over_ssh(site, model, sshd):
    _, task, sent = delivery(site, model, "local")
    message = f"Freehold task {task['id']} is ready_for_review."
    assert (sent["status"], (sshd.folder / "said").read_text()) == ("sent", f"t-1\n{message}\n\n")
    _, task, sent = delivery(site, model, "remote")
    assert sent["status"] == "sent", sent
    assert (sshd.folder / f"t-1:Freehold task {task['id']} is ready_for_review.").exists()


@pytest.mark.parametrize(
    "asked", ["id", "{id} blocked a; id", "{id} blocked -a", "{id} blocked a\nb", "{id} done a"]
)
def test_the_receiver_takes_nothing_but_an_event(asked):
    environment = os.environ | {"SSH_ORIGINAL_COMMAND": asked.format(id="a" * 25)}
    result = subprocess.run([RECEIVER, "echo", "ran"], env=environment, capture_output=True)
    assert (result.returncode, result.stdout) == (2, b"")


@pytest.mark.parametrize(
    ("statuses", "status", "attempts"),
    [([503], "sent", 2), ([404], "failed", 1), ([0], "uncertain", 1)],
)
def test_a_webhook_is_tried_again_only_if_it_surely_did_not_arrive(
    site, model, hook, statuses, status, attempts
):
    hook.statuses, hook.posts = statuses, []
    sent = delivery(site, model, "hook")[2]
    assert (sent["status"], sent["attempts"]) == (status, attempts)
    assert [headers["Webhook-Id"] for headers, _ in hook.posts] == [sent["id"]] * attempts


def test_an_event_outwaits_an_address_that_has_been_down_for_a_day(site, model, hook):
    hook.statuses = [503] * 100
    user, task, sent = delivery(site, model, "hook", until=["pending"])
    eventually(lambda: rested(user, task)["deliveries"][0]["detail"] == "HTTP 503")
    site.kill()
    site.sql(
        "UPDATE deliveries SET attempts = 288, status = 'pending' WHERE id = :id", id=sent["id"]
    )
    site.start()

    def tried_again():
        (sent,) = rested(user, task)["deliveries"]
        return sent["attempts"] > 288 and sent["status"] != "sending" and sent

    assert eventually(tried_again)["status"] == "pending"
    hook.statuses = []


def test_delivery_is_recorded_apart_and_can_be_uncertain(site, model):
    assert delivery(site, model, "slow")[2]["status"] == "uncertain"
    assert delivery(site, model, "broken")[2]["detail"] == "Exit code 1. No such thread"
    user, task, _ = delivery(site, model, "slower", until=["sending"])
    site.crash()
    task = rested(user, task)
    assert (task["state"], task["deliveries"][0]["status"]) == ("ready_for_review", "uncertain")


def test_a_tasks_events_wait_in_order_and_hold_up_no_other_task(site, model, hook):
    hook.statuses = [503] * 100
    user, task, first = delivery(site, model, "hook", until=["pending"])
    site.sql(
        "INSERT INTO deliveries (id, task_id, state, status, attempts, detail) "
        "VALUES (:id, :task, 'failed', 'pending', 0, '')",
        id=(second := new_id()),
        task=task["id"],
    )
    assert delivery(site, model, "local")[2]["status"] == "sent"
    assert second not in [headers["Webhook-Id"] for headers, _ in hook.posts]
    hook.statuses = []
    eventually(lambda: {sent["status"] for sent in rested(user, task)["deliveries"]} == {"sent"})
    ids = [headers["Webhook-Id"] for headers, _ in hook.posts]
    assert [sent for sent in ids if sent in (first["id"], second)][-2:] == [first["id"], second]
