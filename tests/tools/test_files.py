import re

from tests.support.installation import on_one_database
from tests.support.model import call, calls, shell

pytestmark = on_one_database


def test_a_long_file_is_read_in_parts_that_join_up(freehold, model, user):
    text = "añ日本語🏠\n" * 2000

    def read_on(request):
        more = re.search(r"offset=(\d+)\]$", script.results[-1])
        return calls(call("read_file", path="long", offset=int(more[1]))) if more else "Read."

    start = calls(call("write_file", path="long", content=text), call("read_file", path="long"))
    script = model.script(start, read_on)
    user.ask(script)
    parts = [re.sub(r"\n\[\d+ more bytes.*\]$", "", part) for part in script.results[1:]]
    assert len(parts) > 1
    assert "".join(parts) == text


def test_an_edit_keeps_the_files_mark_line_ends_and_mode(freehold, model, user):
    script = model.script(
        shell(r"printf '\xef\xbb\xbfone\r\ntwo\r\n' > f; chmod 755 f"),
        calls(call("read_file", path="f"), call("edit_file", path="f", old="one\ntwo", new="1\n2")),
        "Done.",
    )
    file = freehold.workspace(user.ask(script)) / "f"
    assert script.results[1] == "one\r\ntwo\r\n"
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"\xef\xbb\xbf1\r\n2\r\n", 0o755)


def test_what_cannot_be_read_or_edited_is_named_and_left_alone(freehold, model, user):
    attempts = {
        call("read_file", path="missing"): "No such file",
        call("read_file", path="folder"): "is a folder",
        call("read_file", path="pipe"): "not a regular file",
        call("read_file", path="loop"): "loop of links",
        call("read_file", path="odd"): "name that is not UTF-8",
        call("read_file", path="latin"): "not UTF-8",
        call("write_file", path=".", content=""): "is a folder",
        call("write_file", path="twice/inner", content=""): "Not a directory",
        call("edit_file", path="latin", old="caf", new="x"): "not UTF-8",
        call("edit_file", path="twice", old="a", new="b"): "occurs 2 times",
        call("edit_file", path="twice", old="z", new="b"): "occurs 0 times",
    }
    setup = (
        r"mkdir folder; mkfifo pipe; ln -s loop loop; printf 'caf\xe9' > latin; echo a a > twice"
    )
    setup += r"; ln -s $'caf\xe9' odd"
    script = model.script(shell(setup), calls(*attempts), "Done.")
    workspace = freehold.workspace(user.ask(script))
    for result, cause in zip(script.results[1:], attempts.values(), strict=True):
        assert cause in result
    assert (workspace / "twice").read_text() == "a a\n"
    assert (workspace / "latin").read_bytes() == b"caf\xe9"


def test_links_and_absolute_paths_inside_the_workspace_work(model, user):
    script = model.script(
        shell("mkdir d; printf inside > d/f; ln -s d/f near; ln -s /workspace/d far"),
        calls(*(call("read_file", path=path) for path in ("near", "far/f", "/workspace/d/f"))),
        "Done.",
    )
    user.ask(script)
    assert script.results[1:] == ["inside"] * 3
