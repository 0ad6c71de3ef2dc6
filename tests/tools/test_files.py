import re

from tests.support.installation import on_one_database
from tests.support.model import call, calls, shell, use

pytestmark = on_one_database


def test_a_long_file_is_read_in_parts_that_join_up(freehold, model, user):
    make = "yes añ日本語🏠 | head -2000 > long"

    def read_on(request):
        more = re.search(r"offset=(\d+)\]$", script.results[-1])
        return calls(call("read_file", path="long", offset=int(more[1]))) if more else "Read."

    start = calls(call("shell", command=make), call("read_file", path="long"))
    script = model.script(start, read_on)
    user.ask(script)
    parts = [re.sub(r"\n\[\d+ more bytes.*\]$", "", part) for part in script.results[1:]]
    assert len(parts) > 1
    assert all(part.endswith("\n") for part in parts)
    assert "".join(parts) == "".join(f"{n}\tañ日本語🏠\n" for n in range(1, 2001))


def test_a_wide_window_reads_a_long_file_at_once(install, model, new_database):
    user = install(extra="context = 131072").start().user()
    text = "a line of plain words\n" * 1500
    script = model.script(
        calls(call("write_file", path="notes.txt", content=text)),
        calls(call("read_file", path="notes.txt")),
        "Read.",
    )
    user.ask(script)
    assert script.results[1] == text


def test_code_has_line_numbers_and_find_is_ignored_where_all_fits(model, user):
    script = model.script(
        shell(r"printf 'a = 1\nb = 2\n' > x.py; seq 100000 > n.txt; echo 'the boiler' >> n.txt"),
        calls(
            call("read_file", path="x.py", find="b"),
            call("read_file", path="n.txt", line=100_000),
            call("read_file", path="n.txt", find="Where are boilers?"),
        ),
        "Read.",
    )
    user.ask(script)
    assert script.results[1:3] == ["1\ta = 1\n2\tb = 2\n", "100000\t100000\n100001\tthe boiler\n"]
    assert re.match(r"1\t1\n.*\[…\].*100001\tthe boiler\n\[These are", script.results[3], re.DOTALL)


def test_an_attachment_is_found_by_its_name_and_a_wrong_name_lists_the_files(model, user):
    file = user.upload("list.txt", b"milk\r\n")
    script = model.script(
        calls(
            call("edit_file", path="list.txt", old="milk", new="milk\neggs"),
            call("read_file", path="list.txt"),
            call("read_file", path="lists.txt"),
        ),
        "Done.",
    )
    sent = user.act(f"/api/chats/{user.chat()}/messages", text=script.text, files=[file["id"]])
    user.rest(sent["run_id"])
    path = f"files/{file['id'][-6:]}/list.txt"
    assert script.results[-2:] == [
        "milk\r\neggs\r\n",
        f"lists.txt: No such file. The files are: {path}.",
    ]
    assert user.ledger(sent["run_id"], "call.judged")[-3]["arguments"]["path"] == path


def test_a_long_workbook_is_outlined_with_a_line_that_loads_it(model, user):
    make = """
        import openpyxl
        book = openpyxl.Workbook()
        rows = [[datetime.date(2030, 1, 1 + n % 28), "ab"[n % 2], 1.5] for n in range(4000)]
        for row in [["Costs"], [], ["Day", "Kind", "Cost"], *rows, [], ["Total", None, 6000]]:
            book.active.append(row)
        book.save("costs.xlsx")
    """

    def add_up(request):
        loader = re.search("In python: (.*)", script.results[-1])[1]
        return use("python", code=f"{loader}\nlen(df), df['Cost'].sum(), df['Day'].dt.day.max()")

    script = model.script(
        use("python", code=make), use("read_file", path="costs.xlsx"), add_up, "Done."
    )
    user.ask(script)
    assert "4000 rows. Columns:\n- Day (date)\n- Kind (text): a, b\n" in script.results[1]
    assert script.results[2] == "(4000, 6000.0, 28)"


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
        call("read_file", path="binary"): "neither text nor",
        call("write_file", path=".", content=""): "is a folder",
        call("write_file", path="twice/inner", content=""): "Not a directory",
        call("edit_file", path="binary", old="caf", new="x"): "not a text file",
        call("edit_file", path="twice", old="a", new="b"): "occurs 2 times",
        call("edit_file", path="twice", old="z", new="b"): "occurs 0 times",
    }
    setup = (
        r"mkdir folder; mkfifo pipe; ln -s loop loop; printf 'caf\0\1' > binary; echo a a > twice"
    )
    setup += r"; ln -s $'caf\xe9' odd"
    script = model.script(shell(setup), calls(*attempts), "Done.")
    workspace = freehold.workspace(user.ask(script))
    for result, cause in zip(script.results[1:], attempts.values(), strict=True):
        assert cause in result
    assert (workspace / "twice").read_text() == "a a\n"
    assert (workspace / "binary").read_bytes() == b"caf\0\1"


def test_links_and_absolute_paths_inside_the_workspace_work(model, user):
    script = model.script(
        shell("mkdir d; printf inside > d/f; ln -s d/f near; ln -s /workspace/d far"),
        calls(*(call("read_file", path=path) for path in ("near", "far/f", "/workspace/d/f"))),
        "Done.",
    )
    user.ask(script)
    assert script.results[1:] == ["inside"] * 3
