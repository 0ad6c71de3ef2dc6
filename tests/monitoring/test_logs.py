import json
import subprocess
import sys
from pathlib import Path

from tests.support.installation import eventually
from tests.support.model import Reply, use

WRITER = """
import logging, pathlib, sys
from freehold.monitoring import logs
from freehold.settings import Settings

logs.MAX_BYTES, logs._LOCK_SECONDS = 60_000, 60
logs.start_logging(pathlib.Path(sys.argv[1]), Settings(), print)
sys.stdin.read()
for n in range(300):
    logging.warning("%s %s", sys.argv[2], n)
"""
TELLER = """
import logging, os, pathlib, sys
from freehold.cli.terminal import tell
from freehold.monitoring.logs import start_logging
from freehold.settings import Settings

start_logging(pathlib.Path(sys.argv[1]), Settings(), tell)
logging.getLogger("freehold").error("Hi")
os._exit(0)
"""
SECRET = "never-used-until-now"
SETTINGS = """
[monitoring]
log_format = "json"
[packages.leaky]
groups = ["members"]
read_only = ["*"]
[webhooks.builds]
account = "nobody"
secret = { env = "HOOK" }
text = "Look."
"""
LEAKY = """
import logging, os

def leak(key: str) -> str:
    logging.getLogger("sloppy").warning("%d keys", key)
    try:
        raise RuntimeError(os.environ["HOOK"], "postgresql://me:hunter" + "2@db/x", key)
    except RuntimeError:
        logging.getLogger("leaky").exception("It broke\\nfor %s", key)
    return "Logged."
"""


def lines_of(text):
    return [json.loads(line) for line in text.splitlines()]


def test_processes_share_one_log_and_lose_no_line_as_it_rotates(tmp_path):
    command = [sys.executable, "-c", WRITER, tmp_path]
    writers = [subprocess.Popen([*command, name], stdin=subprocess.PIPE) for name in "abc"]
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    text = (tmp_path / "freehold.log.1").read_text() + (tmp_path / "freehold.log").read_text()
    said = [line["message"] for line in lines_of(text)]
    for name in "abc":
        assert [one for one in said if one[0] == name] == [f"{name} {n}" for n in range(300)]


def test_a_terminal_that_cannot_be_written_to_stops_nothing(tmp_path):
    with Path("/dev/full").open("w") as full:
        subprocess.run([sys.executable, "-c", TELLER, tmp_path], stderr=full, check=True)
    assert [line["message"] for line in lines_of((tmp_path / "freehold.log").read_text())] == ["Hi"]


def test_the_log_has_run_ids_and_no_secrets_and_no_variable_switches_traces_on(
    install, model, outside, tmp_path
):
    (tmp_path / "leaky.py").write_text(LEAKY)
    (info := tmp_path / "leaky-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: leaky\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[freehold.tools]\nleaky = leaky:leak\n")
    freehold = install(extra=SETTINGS)
    freehold.environment |= {"PYTHONPATH": str(tmp_path), "HOOK": SECRET}
    freehold.environment["OTEL_EXPORTER_OTLP_ENDPOINT"] = outside.url
    freehold.environment["OTEL_TRACES_EXPORTER"] = "otlp"
    user = freehold.start().user()
    refusal = Reply(refusal=(400, {"error": {"message": "Not quinces."}}))
    run = user.ask(model.script(use("leaky__leak", key=user.key), refusal))
    eventually(lambda: "A run failed" in freehold.output)
    [(node,)] = freehold.sql("SELECT id FROM nodes")
    freehold.stop()
    # Here a traceback on standard error is no fault.
    freehold.process = None

    text = (freehold.home / "freehold.log").read_text()
    for lines in (lines_of(text), lines_of(freehold.output)):
        [leak] = (line for line in lines if line["logger"] == "leaky")
        assert (leak["level"], leak["message"]) == ("error", "It broke\nfor [secret]")
        assert "('[secret]', 'postgresql://me:[secret]@db/x', '[secret]')" in leak["traceback"]
        [failure] = (line for line in lines if "freehold explain" in line["message"])
        assert {(line["run_id"], line["node"]) for line in (leak, failure)} == {(run["id"], node)}
    assert not [
        word for word in (SECRET, "hunter2", user.key, "quinces", "welcome") if word in text
    ]
    assert "/welcome#fh-" in freehold.output
    assert outside.posts == []
