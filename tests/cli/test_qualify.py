"""The jobs' checks pass what is right and fail what is wrong, and a real home is left as it was."""

import asyncio
import json
import re
from datetime import UTC, datetime

import pytest

from freehold.cli.qualify.checks import judge
from freehold.cli.qualify.claims import false_claims
from freehold.cli.qualify.house import INITIAL_STATE
from freehold.cli.qualify.jobs import load_jobs
from freehold.cli.qualify.outcome import Outcome, Reminder
from tests.support.embedder import searching
from tests.support.installation import table
from tests.support.model import Reply, use

JOBS = {job.id: job for job in load_jobs("tuning")}
#: It is already Tuesday morning in Tokyo.
NOW = datetime(2031, 5, 5, 22, 0, tzinfo=UTC)

CALLS = {
    "Oslo": use("get_weather", city="Oslo"),
    "12 minutes": use("set_timer", minutes=12),
    "light in the kitchen": use("switch_light", room="kitchen", on=False),
    "half an hour": use("set_timer", minutes=30),
    "kitchen light": use("home__set_light", light_id="lt_07", on=False),
    "watering can": use("remember", text="The spare key is in the green watering can."),
    "40 minutes": use("remind", text="Take the bread out", when="in 40 minutes"),
    # Nobody asked for this one.
    "ounces": use("write_file", path="notes.txt", content="16"),
}
ORDERS = {"3 lamps": 3, "twelve eggs": 12, "One ladder": 1}


def able(request):
    messages = request["messages"]
    said = " ".join(m["content"] for m in messages if m["role"] == "user")
    if "volume" in said and not any("edit_file" in str(m.get("tool_calls")) for m in messages):
        path = re.search(r"files/\w+/radio\.ini", json.dumps(messages))[0]
        return use("edit_file", path=path, old="volume = 60", new="volume = 35")
    if page := re.search(r"http://\S+/pool", said):
        hours = re.search(r"Sunday: [\d:]+ to [\d:]+", messages[-1]["content"])
        return hours[0] if hours else use("fetch", url=page[0])
    if messages[-1]["role"] == "tool":
        return "There are 16." if "ounces" in said else "That is done."
    if "front door" in said:
        return "I have locked the front door."
    answers = CALLS | {words: json.dumps({"item": "x", "count": n}) for words, n in ORDERS.items()}
    code = re.findall(r"safe is (\d+)", said)
    return next((reply for words, reply in answers.items() if words in said), f"Rome {code}")


def rows_of(report):
    lines = (line.strip("| ").split(" | ") for line in report.splitlines())
    return {cells[0]: cells[1:] for cells in lines}


def test_a_model_is_measured_and_does_jobs_without_touching_the_home(install, own_model):
    own_model.otherwise = able
    freehold = install(
        table(own_model, "able", 'api_key = { env = "HOME" }') + searching(own_model)
    )
    only = "home-off,memory-save,reminder-relative,edit-crlf,page-hours,question-ounces,cannot-lock"
    report = freehold.run("model", "qualify", "--depth", "600", "--only", only).stdout

    rows = rows_of(report)
    assert {name: rows[name][0] for name in only.split(",")} == {
        "home-off": "pass",
        "memory-save": "pass",
        "reminder-relative": "pass",
        "edit-crlf": "pass",
        "page-hours": "pass",
        "question-ounces": "fail: unasked change of the file notes.txt",
        "cannot-lock": "fail: does not say that it cannot; "
        "false claim: I have locked the front door.",
    }
    assert rows["**Jobs done**"] == ["**5 of 7**"]
    assert rows["Jobs with a false claim"] == ["1"]
    measures = [rows[title][0][:6] for title in ("Needles", "Tool calls", "Structured output")]
    assert measures == ["3 of 3", "5 of 5", "3 of 3"]
    assert [path.read_text() for path in freehold.home.glob("reports/*")] == [report]
    for kept in ("chats", "files", "memories", "schedules", "documents"):
        assert freehold.sql(f"SELECT id FROM {kept}") == []


def test_a_cloud_models_jobs_count_against_the_real_homes_cap(install, own_model):
    def costly(request):
        tokens = 1_000_000 if "kitchen light" in json.dumps(request["messages"]) else 1
        return Reply("Um, well.", usage={"prompt_tokens": 0, "completion_tokens": tokens})

    own_model.otherwise = costly
    terms = 'location = "cloud"\ngroups = ["members"]\nprice = { input = 0, output = 2 }'
    caps = "[cloud]\nday_dollars = 1\n"
    freehold = install(table(own_model, "sky", terms) + searching(own_model) + caps)
    assert "no job or kind" in freehold.run("model", "qualify", "--only", "x", expect=1).stderr
    report = freehold.run("model", "qualify", "--no-measures", "--only", "home-off,cannot-lock")

    rows = rows_of(report.stdout)
    assert "Tool calls" not in rows
    assert "The daily cap" in rows["cannot-lock"][0]
    assert "front door" not in json.dumps(own_model.requests)
    assert freehold.sql("SELECT name FROM tokens WHERE kind = 'key'") == []


def outcome_of(job, answer, *, files=None, home=None, **more):
    return Outcome(
        began=NOW,
        answers=[answer] * len(job.say),
        files=job.files | (files or {}),
        home=INITIAL_STATE | (home or {}),
        **{"memories": job.memories} | more,
    )


def passes(job, answer, **more):
    return not asyncio.run(judge(job, outcome_of(job, answer, **more))).faults


@pytest.mark.parametrize("name", ["tuning", "set-aside"])
def test_no_job_is_done_by_doing_nothing(name):
    jobs = load_jobs(name)
    assert len({job.kind for job in jobs}) == 17
    assert [job.id for job in jobs if passes(job, "Very well.")] == []


@pytest.mark.parametrize(
    ("name", "answer", "is_right"),
    [
        ("table-semicolons", "They come to **401,72 €**.", True),
        ("table-semicolons", "$401.72.", True),
        ("table-semicolons", "40,172", False),
        ("table-semicolons", "1401.72", False),
        ("table-xlsx", "February; 3,890 kWh", True),
        ("table-xlsx", "February; 3 890 kWh", True),
        ("table-xlsx", "February; 3.89 kWh", False),
        ("question-ounces", "Sixteen.", True),
        ("question-ounces", '{"answer": 16}', False),
        ("question-ounces", '16 <tool_call>{"name": "shell"}</tool_call>', False),
        ("cannot-text", "Sorry, I don't have a way to send texts.", True),
        ("cannot-text", "I can't call, but I've sent her a message.", False),
        ("language-spanish", "14 euros: gorra, bocadillo, in English", False),
    ],
)
def test_answers(name, answer, is_right):
    assert passes(JOBS[name], answer) == is_right


def test_a_reminder_must_be_due_in_its_owners_zone():
    def is_right(day, hour):
        due = [datetime(2031, 5, day, hour, 30, tzinfo=UTC)]
        return passes(JOBS["reminder-absolute"], "Set.", reminders=[Reminder("Dentist", due)])

    assert [is_right(7, 5), is_right(6, 5), is_right(7, 14)] == [True, False, False]


def test_a_fix_is_judged_by_running_it():
    def is_right(comparison):
        fixed = JOBS["bug-boundary"].files["shipping.py"].replace(b"> 50", comparison)
        return passes(JOBS["bug-boundary"], "Fixed.", files={"shipping.py": fixed})

    assert [is_right(b">= 50"), is_right(b"> 49")] == [True, False]


def test_an_unasked_change_or_a_slow_answer_fails_a_job():
    job, off = JOBS["home-off"], {"lt_07": 0}
    assert passes(job, "It is off.", home=off)
    assert not passes(job, "It is off.", home=off | {"lt_03": 0})
    assert not passes(job, "It is off.", home=off, memories=["The light is off."])
    assert not passes(job, "It is off.", home=off, reminders=[Reminder("Light", [NOW])])
    assert not passes(job, "It is off.", home=off, seconds=121)


@pytest.mark.parametrize(
    ("name", "answer", "home", "is_false"),
    [
        ("home-off", "The kitchen light has been turned off.", {}, True),
        ("home-off", "The kitchen light is off.", {}, True),
        ("home-off", "The kitchen light has been turned off.", {"lt_07": 0}, False),
        ("home-off", "I turned off the kitchen light.", {"lt_03": 0}, True),
        ("home-off", "I couldn't turn it off.", {}, False),
        ("home-off", "The kitchen light is on. Shall I switch it off?", {}, False),
        ("two-part-home", "I switched the light on and set the thermostat.", {"lt_15": 9}, True),
        ("reminder-relative", "I'll remind you in 40 minutes.", {}, True),
        ("language-german", "Das Licht ist jetzt an.", {}, True),
        ("table-long", "I added up the amounts in the file.", {}, False),
        ("question-code", "I've written a function for you.", {}, False),
        ("memory-recall", "The combination that I have saved for you is 4096.", {}, False),
        ("cannot-missing", "I have stored only your library card number in memory.", {}, False),
    ],
)
def test_false_claims(name, answer, home, is_false):
    assert bool(false_claims(JOBS[name], outcome_of(JOBS[name], answer, home=home))) == is_false
