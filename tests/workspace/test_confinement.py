import pytest

from tests.support.installation import on_one_database
from tests.support.model import call, calls, shell

pytestmark = on_one_database

SECRET = "a-neighbours-diary"


@pytest.fixture
def diary(freehold, model):
    script = model.script(calls(call("write_file", path="diary", content=SECRET)), "Done.")
    path = freehold.workspace(freehold.user().ask(script)) / "diary"
    assert path.read_text() == SECRET
    return path


def test_a_command_sees_no_other_workspace_no_home_and_no_environment(freehold, model, user, diary):
    script = model.script(
        shell(f"cat {diary} ../{diary.parent.name}/diary {freehold.home}/freehold.toml"),
        shell(f"ls {freehold.home} || cat /proc/*/root{diary}"),
        shell("env; cat /proc/*/environ | tr '\\0' '\\n' | sort -u"),
        shell("ls / /etc; cat /proc/*/comm"),
        "Done.",
    )
    user.ask(script)
    assert script.results[0].count("No such file") == 3
    assert script.results[1].count("No such file") == 2
    assert "HOME=/workspace" in script.results[2]
    everything = "\n".join(script.results)
    for private in (SECRET, "only-the-server-knows", "FREEHOLD_HOME", "shadow", "python"):
        assert private not in everything.replace(str(freehold.home), "")


def test_a_command_can_write_only_in_its_workspace(model, user):
    script = model.script(
        shell("touch /usr/x /etc/x /x /dev/x; touch x /tmp/x && echo fine"), "Done."
    )
    user.ask(script)
    assert script.results[0].count("Read-only file system") == 4
    assert "fine" in script.results[0]


def test_the_file_tools_follow_no_link_or_path_out(freehold, model, user, diary):
    near = f"../{diary.parent.name}"
    links = f"ln -s {diary} file; ln -s {near} folder; ln -s file chain; ln -s {freehold.home} home"
    paths = [str(diary), f"{near}/diary", "file", "folder/diary", "chain", "home/freehold.toml"]
    attempts = [
        attempt
        for path in [*paths, "folder/new", "/proc/self/environ"]
        for attempt in (
            call("read_file", path=path),
            call("write_file", path=path, content="changed"),
            call("edit_file", path=path, old="diary", new="changed"),
        )
    ]
    script = model.script(shell(links), calls(*attempts), "Done.")
    user.ask(script)
    assert ["leads outside the workspace" in r for r in script.results[1:]] == [True] * 24
    assert [path.read_text() for path in diary.parent.iterdir()] == [SECRET]


def test_a_link_swapped_in_after_the_check_is_not_followed(model, user, diary):
    swap = f"while :; do mkdir d; echo mine > d/diary; rm -r d; ln -s {diary.parent} d; rm d; done"
    reads = calls(*[call("read_file", path="d/diary")] * 60)
    script = model.script(shell(swap, wait=0), reads, "Done.")
    run = user.ask(script)
    user.act(f"/api/runs/{run['id']}/cancel")
    assert len(script.results) == 61
    assert SECRET not in "".join(script.results)


def test_long_output_is_not_written_through_a_link(model, user, diary):
    script = model.script(shell(f"ln -s {diary.parent} .freehold; seq 100000"), "Done.")
    user.ask(script)
    assert "could not be saved" in script.results[0]
    assert list(diary.parent.iterdir()) == [diary]


def test_loopback_is_reached_only_with_approval(model, user, outside):
    script = model.script(calls(outside.reach("a", network=False), outside.reach("b")), "Done.")
    run = user.ask(script)
    assert not outside.hits
    user.decide(run, "approve")
    assert "[exit code 7]" in script.results[0]
    assert outside.hits == {"b": 1}
