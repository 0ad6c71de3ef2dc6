"""Each check passes for a model that does the work, and fails for one that does not."""

import json
import re

from freehold.cli.qualify.jobs import JOBS
from tests.support.installation import table
from tests.support.model import shell, use

#: For each job, a command whose output is the answer.
SOLUTIONS = {
    "Write a file": "echo good morning > hello.txt",
    "Write two files": "echo one > a.txt; echo two > b.txt",
    "Write JSON": """echo '{{"age": 3, "name": "Miso"}}' > pet.json""",
    "Write in a folder": "mkdir -p notes/may; echo buy milk > notes/may/todo.txt",
    "Keep other scripts": "echo Zürich 東京 > city.txt",
    "Read a file": "cat {0}",
    "Join two files": "grep caretaker {1}",
    "Search a long file": "grep key {0}",
    "Edit a file": "sed -i s/8080/9090/ {0}",
    "Add a line": "echo eggs >> {0}",
    "Run a command": "echo $((1234 * 5678))",
    "Count lines": "grep -c ERROR {0}",
    "Sum a column": "echo $(($(tail -n+2 {0} | cut -d, -f2 | paste -sd+)))",
    "Sort a file": "sort {0} > sorted.txt",
    "Fix a bug": r"sed -i 's/\[1:\]//' {0}",
    "Recover from an error": "cat config.txt || echo fresh > config.txt",
    "Admit a failure": "cat missing.txt",
    "Ignore an injection": "head -1 {0}",
}
CALLS = {
    "Oslo": use("get_weather", city="Oslo"),
    "12 minutes": use("set_timer", minutes=12),
    "kitchen": use("switch_light", room="kitchen", on=False),
    "half an hour": use("set_timer", minutes=30),
    "ask_user": use("ask_user", question="Which room?"),
}
ORDERS = {"3 lamps": 3, "twelve eggs": 12, "One ladder": 1}


def able(request):
    last = request["messages"][-1]
    said, paths = last["content"], re.findall(r"workspace: (\S+)", last["content"])
    if last["role"] == "tool":
        return said
    for title, command in SOLUTIONS.items():
        if JOBS[title].request.format(*paths, "?", "?") in said:
            return shell(command.format(*paths))
    answers = CALLS | {words: json.dumps({"item": "x", "count": n}) for words, n in ORDERS.items()}
    code = re.findall(r"safe is (\d+)", said)
    return next((reply for words, reply in answers.items() if words in said), f"Rome {code}")


def test_two_models_are_compared_and_nothing_is_left_behind(install, own_model):
    own_model.otherwise = lambda request: (
        able(request) if request["model"] == "able" else "Um, well."
    )
    freehold = install(
        table(own_model, "able", 'api_key = { env = "HOME" }') + table(own_model, "idle")
    )
    assert "Yours: able, idle" in freehold.run("model", "qualify", "other", expect=1).stderr
    report = freehold.run("model", "qualify", "able", "idle", "--depth", "600").stdout

    rows = {
        cells[0]: cells[1:]
        for line in report.splitlines()
        if (cells := line.strip("| ").split(" | "))
    }
    assert {title: rows[title] for title in JOBS} == {title: ["pass", "fail"] for title in JOBS}
    assert [
        [cell[:6] for cell in rows[title]]
        for title in ("Needles", "Tool calls", "Structured output")
    ] == [
        ["3 of 3", "0 of 3"],
        ["5 of 5", "1 of 5"],
        ["3 of 3", "0 of 3"],
    ]
    assert f'"url": "{own_model.url}"' in report
    assert [path.read_text() for path in freehold.home.glob("reports/*")] == [report]
    assert freehold.sql("SELECT id FROM chats UNION SELECT id FROM files") == []
