import re

from tests.support.installation import on_one_database
from tests.support.model import call, calls, shell


@on_one_database
def test_a_long_output_shows_its_two_ends_and_is_kept_whole(freehold, model, user):
    script = model.script(shell("seq 100000"), "Done.")
    run = user.ask(script)
    [result] = script.results
    assert result.startswith("1\n2\n")
    assert result.endswith("99999\n100000\n[exit code 0]")
    assert len(result) < 6200
    kept = freehold.workspace(run) / re.search(r"is in (\S+)\]", result)[1]
    assert kept.read_text().split() == [str(n) for n in range(1, 100001)]


@on_one_database
def test_a_command_that_outlives_its_call_is_polled_and_stopped(model, user):
    def with_id(tool, position, *first):
        def reply(request):
            command = re.search(r"running as (\w+)", script.results[position])[1]
            return calls(*first, call(tool, id=command))

        return reply

    script = model.script(
        shell("until test -e go; do sleep 0.02; done; echo finished", wait=0),
        shell("sleep 500", wait=0),
        with_id("check_command", 0, call("write_file", path="go", content="")),
        with_id("stop_command", 1),
        "Done.",
    )
    assert user.ask(script)["answer"] == "Done."
    assert script.results[3:] == [
        "finished\n[exit code 0]",
        "[stopped, because you asked for that]",
    ]


@on_one_database
def test_a_command_cannot_be_polled_from_another_chat(model, user):
    starter = model.script(shell("sleep 500", wait=0), "Started.")
    run = user.ask(starter)
    command = re.search(r"running as (\w+)", starter.results[0])[1]
    stranger = model.script(calls(call("stop_command", id=command)), "Done.")
    user.ask(stranger)
    user.act(f"/api/runs/{run['id']}/cancel")
    assert stranger.results[0].startswith("No command")


def test_time_memory_output_and_files_are_bounded(install, model):
    limits = "[sandbox]\nmax_seconds = 3\nmemory_mib = 64\noutput_mib = 1\nfile_mib = 1"
    attempts = {
        "sleep 500": "ran for over 3 seconds",
        "yes": "printed over 1 MiB",
        "dd if=/dev/zero of=/dev/null bs=200M count=1": "memory exhausted",
        "head -c 2000000 /dev/zero > big; wc -c < big": "1048576",
        "for n in $(seq 20); do head -c 1000000 /dev/zero > /tmp/$n; done": "No space left",
    }
    script = model.script(*map(shell, attempts), "Done.")
    install(extra=limits).start().user().ask(script)
    for result, cause in zip(script.results, attempts.values(), strict=True):
        assert cause in result


def test_without_a_sandbox_shell_is_off_and_says_how_to_get_one(install, model, tmp_path):
    freehold = install()
    freehold.environment["PATH"] = str(tmp_path)
    script = model.script(
        shell(f"touch {tmp_path}/escaped", network=True),
        calls(call("write_file", path="a", content="b")),
        "Done.",
    )
    user = freehold.start().user()
    assert user.ask(script)["state"] == "done"
    assert script.results[1] == "Wrote 1 bytes to a."
    assert not (tmp_path / "escaped").exists()
    [notice] = user.read("/api/status")["notices"]
    assert "apt install bubblewrap" in notice
    assert notice in script.results[0]
    assert notice in freehold.output
