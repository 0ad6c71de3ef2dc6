from tests.support.installation import on_one_database
from tests.support.model import call, calls, shell

pytestmark = on_one_database


def run(model, user, *programs, before=()):
    script = model.script(*before, calls(*(call("python", code=c) for c in programs)), "Done.")
    return user.ask(script), script.results[len(before) :]


def test_the_last_value_is_printed_as_in_a_notebook(model, user):
    programs = {
        "x = 0.1\nx + 0.2": "0.3",
        "a = 2\ntotal = a * 21": "total = 42",
        "print('said')\ntotal = 1": "said",
        "  print(math.floor(2.5))\n  print('indented')": "2\nindented",
        "s = pd.Series([1.5, 2])\n{'sum': s.sum(), 'n': s.count()}": "{'sum': 3.5, 'n': 2}",
        "import os": "It worked. It printed nothing and changed no file.",
    }
    assert run(model, user, *programs)[1] == list(programs.values())


def test_it_says_which_files_it_wrote_and_leaves_nothing_else(freehold, model, user):
    done, results = run(
        model,
        user,
        "open('rates.py', 'w').write('VAT = 19')",
        "import rates, pathlib\npathlib.Path('rates.py').unlink()\nprint(rates.VAT)",
    )
    assert results == ["It worked. Wrote rates.py.", "19\n[Removed rates.py.]"]
    assert not list(freehold.workspace(done).iterdir())


def test_a_file_that_the_code_leaves_open_is_written(freehold, model, user):
    done, _ = run(model, user, "def g(): pass\nf = open('a.txt', 'w')\nf.write('kept')")
    assert (freehold.workspace(done) / "a.txt").read_text() == "kept"


def test_an_error_gives_its_line_and_what_to_do(model, user):
    done, (missing, module, syntax, column) = run(
        model,
        user,
        "x = 1\nopen('costs.csv')",
        "import no_such_library",
        "print(1",
        "df = pd.read_csv('data/costs.csv')\ndf['Cost']",
        before=[shell("mkdir data; echo item,cost > data/costs.csv")],
    )
    assert missing == (
        "Line 2: open('costs.csv')\n"
        "FileNotFoundError: [Errno 2] No such file or directory: 'costs.csv'\n"
        "The files here are: data/costs.csv."
    )
    assert "Use what is installed: the standard library, pandas" in module
    assert syntax.startswith("Line 1: print(1\nSyntaxError: '(' was never closed")
    assert "KeyError: 'Cost'\nThe columns are ['item', 'cost']" in column
    assert [e["status"] for e in user.ledger(done["id"], "call.finished")][1:] == ["error"] * 4


def test_a_member_has_python_in_the_shell_but_not_the_home_or_the_kit(freehold, model, user):
    script = model.script(
        calls(
            call("shell", command="python -c 'import openpyxl; print(1)'"),
            call("shell", command="python -c 'import dockit' 2>&1 | tail -1"),
            call("python", code=f"os.path.exists('{freehold.home}/freehold.toml')"),
            call("shell", command="touch /usr/new"),
        ),
        "Done.",
    )
    user.ask(script)
    assert script.results[0] == "1\n[exit code 0]"
    assert "No module named 'dockit'" in script.results[1]
    assert script.results[2] == "False"
    assert "ask the user to have an admin install or change it" in script.results[3]
