import os
import pty
import re
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.support.installation import eventually
from tests.support.model import Reply, call, calls, shell


def in_background(freehold, *arguments, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    # Tests that a shell started in the background would pass on that Ctrl+C is ignored.
    command = ["env", "--default-signal=INT", *freehold.program, *arguments]
    return subprocess.Popen(command, env=freehold.environment, **streams)


def test_on_a_new_home_only_the_answer_is_printed_and_explain_tells_the_rest(install, model):
    freehold = install()
    script = model.script(
        Reply("Let me see.", [call("shell", command="echo $((6*7))")]), "It is 42."
    )
    result = freehold.run("ask", script.text)
    assert result.stdout == "It is 42.\n"
    assert "> shell" in result.stderr

    run_id = re.search(r"Run (\w+)", result.stderr)[1]
    story = freehold.run("explain", run_id).stdout
    told = [script.text, "proposed", "allow: workspace effect, rule granted", "ok: 42", "It is 42."]
    assert re.search(".*".join(told), story, re.DOTALL)
    seq = re.search(r"(\d+) +\S+ +requested", story)[1]
    assert (
        freehold.run("explain", run_id, "--request", seq).stdout.encode()
        == script.bodies[0] + b"\n"
    )
    assert "no run nothing" in freehold.run("explain", "nothing", expect=1).stderr


def test_decisions_are_put_to_the_terminal(freehold, model, user, outside):
    script = model.script(
        calls(outside.reach("yes"), outside.reach("no")),
        calls(call("ask_user", question="Why?")),
        "Done.",
    )
    result = freehold.run("ask", script.text, "--user", user.name, typed="y\nwhat\nn\nBecause\n")
    assert f"{outside.url}/yes" in result.stderr
    assert (outside.hits, script.results[2]) == ({"yes": 1}, "Because")
    assert user.read("/api/runs")["items"][0]["answer"] == "Done."


def test_without_input_the_run_is_left_waiting_and_can_be_taken_up(install, model, outside):
    freehold = install()
    result = freehold.run("ask", model.script(calls(outside.reach("a")), "Sent.").text, expect=3)
    assert (result.stdout, outside.hits) == ("", {})
    chat = re.search(r"--chat (\w+)", result.stderr)[1]
    assert freehold.run("ask", "--chat", chat, typed="y\n").stdout == "Sent.\n"
    assert outside.hits == {"a": 1}


def test_a_terminal_gets_text_live_with_its_controls_disarmed_and_ctrl_c_stops(install, model):
    script = model.script(Reply("So \x1b[2Jfar", hold=threading.Event()))
    freehold, (ours, theirs) = install(), pty.openpty()
    with in_background(freehold, "ask", script.text, stdout=theirs) as process:
        shown = b""
        while b"far" not in shown:
            shown += os.read(ours, 1000)
        process.send_signal(signal.SIGINT)
        told = process.communicate()[1].decode()
    os.close(ours)
    os.close(theirs)
    assert (shown, process.returncode) == (rb"So \x1b[2Jfar", 130)
    assert "Traceback" not in told
    assert "cancelled" in freehold.run("explain", re.search(r"Run (\w+)", told)[1]).stdout


def test_several_asks_share_a_new_home(install, model):
    freehold = install()
    scripts = [model.script(shell(f"sleep {n}"), f"Answer {n}") for n in range(3)]
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda script: freehold.run("ask", script.text).stdout, scripts))
    assert answers == ["Answer 0\n", "Answer 1\n", "Answer 2\n"]
    assert [script.results for script in scripts] == [["[exit code 0]"]] * 3


def test_ask_carries_on_when_its_server_is_killed(install, model):
    freehold, hold = install().start(), threading.Event()
    script = model.script(Reply("Still here.", hold=hold))
    with in_background(freehold, "ask", script.text) as process:
        eventually(lambda: script.requests)
        freehold.kill()
        hold.set()
        assert process.communicate()[0] == b"Still here.\n"
