"""How a small model is guided. The script stands for SmolLM3 on someone's llama-server."""

import io
import json
import re
from datetime import date

import openpyxl
import pytest
from mcp.server import MCPServer
from reportlab.pdfgen.canvas import Canvas

from freehold.cli.qualify.house import READ_ONLY, House
from freehold.models import tokens
from freehold.worker.guidance.kinds import Kind
from freehold.worker.guidance.questions.sorting import sorting_question
from tests.support.embedder import searching
from tests.support.installation import Installation, eventually, table
from tests.support.model import ScriptedModel, use
from tests.support.serving import Serving

pytestmark = pytest.mark.xdist_group("guidance")


class Small:
    """Answers each kind of request from a list of its own. It continues a reply that was begun."""

    def __init__(self, model):
        self.model = model
        model.otherwise = self._reply
        model.pages["/props"] = {
            "default_generation_settings": {"n_ctx": 16384},
            "chat_template_caps": {"supports_tools": True, "supports_tool_calls": False},
            "chat_template": "/system_override",
        }
        self.will()

    def will(self, *replies, sort="reply", pick="none", restate=""):
        self.restate = restate
        self.replies, self.sort, self.pick, self.requests = list(replies), sort, pick, []

    def _reply(self, request):
        last = request["messages"][-1]["content"]
        if request.get("max_tokens") == 1 or "Title this chat" in last:
            return "Hi"
        if last.endswith("Wants:"):
            return f" {self.restate}\n" if self.restate else f" {self.sort}\n"
        if last.endswith(("Class:", "Tool:")):
            return f" {self.sort if last.endswith('Class:') else self.pick}\n"
        self.requests.append(request)
        return self.replies.pop(0)

    def read(self, number):
        return "\n".join(message["content"] for message in self.requests[number]["messages"][1:])


@pytest.fixture(scope="module")
def small(keep):
    return Small(keep(ScriptedModel()))


@pytest.fixture(scope="module")
def house():
    return House()


@pytest.fixture(scope="module")
def site(keep, tmp_path_factory, small, house):
    server = MCPServer("home", log_level="CRITICAL")
    for tool in house.tools:
        server.add_tool(tool, structured_output=False)
    served = keep(Serving(server.streamable_http_app))
    settings = table(small.model, extra='size = "small"') + searching(small.model)
    settings += f'[mcp.home]\nurl = "{served.url}/mcp"\ngroups = ["members"]\n'
    settings += f"read_only = {json.dumps(READ_ONLY)}\n"
    return keep(Installation(tmp_path_factory.mktemp("home"), settings)).start()


@pytest.fixture
def person(site, house):
    house.reset({})
    return site.user(kind="terminal")


def attach(person, text, name, content):
    said = {"text": text, "files": [person.upload(name, content)["id"]]}
    return person.rest(person.act(f"/api/chats/{person.chat()}/messages", **said)["run_id"])


def calls_of(run):
    return [(c["tool"], c["status"]) for message in run["messages"] for c in message["calls"]]


def test_the_first_read_of_a_long_pdf_says_how_far_it_searched(small, person):
    canvas = Canvas(file := io.BytesIO())
    canvas.beginForm("terms")
    for line in range(50):
        canvas.drawString(60, 780 - 14 * line, f"Rule {line}: the tenant keeps the rooms tidy.")
    canvas.endForm()
    for page in range(3000):
        canvas.doForm("terms")
        canvas.drawString(60, 40, "The boiler is in the cellar." * (page == 0))
        canvas.showPage()
    canvas.save()
    small.will("In the cellar.", sort="question")
    attach(person, "Where is the boiler?", "rules.pdf", file.getvalue())
    assert "in the cellar" in small.read(0)
    assert re.search(r"Searched: only \d{1,3} of 3000 pages so far. To search on", small.read(0))


def test_the_fixed_prompt_is_short_and_holds_nobodys_own_text(site, small, person):
    person.patch("/api/me", json={"guidance": "Call me Captain.", "timezone": "Asia/Tokyo"})
    small.will("Ahoy.", "Hello.")
    assert person.ask("Hello!")["answer"] == "Ahoy."
    site.user().ask("Hello!")
    own, other = (request["messages"][0]["content"] for request in small.requests)
    fixed = other.removesuffix("/system_override")
    assert own.startswith(fixed)
    assert "Captain" in own.removeprefix(fixed)
    assert tokens.estimate(fixed) < 1300  # The estimate is over a third too high for this text.
    assert '"web_search"' not in fixed  # No search provider is set up.
    assert f"{person.name}. Now:" in small.read(0)
    assert "Asia/Tokyo" in small.read(0)
    assert "call ::=" not in small.requests[0]["grammar"]


def test_the_fixed_prompts_are_read_before_anybody_asks(site, small):
    def read_ahead():
        asked = [r["messages"][0]["content"] for r in small.model.requests if r["max_tokens"] == 1]
        return any("You are Freehold" in system for system in asked)

    assert eventually(read_ahead)


def test_a_table_is_outlined_and_summed_by_code_that_freehold_begins(small, person):
    small.will(' all\nprint(df["Price"].sum())\n', "It is 4.75.", sort="calculation")
    run = attach(person, "What is the total?", "p.csv", b"Item;Price\ntea;1,25\njam;3,50\n")
    assert calls_of(run) == [("read_file", "ok"), ("python", "ok")]
    assert "Columns: Item (text): tea, jam; Price (number)\nMessage: What is" in small.read(0)
    assert "<tool_response>\n4.75" in small.read(1)
    assert (small.read(1).count("tea;1,25"), small.read(1).count("read_file")) == (1, 0)
    for event in person.ledger(run["id"]):
        if event["type"] in ("model.requested", "aside.requested"):
            assert person.read(f"/api/runs/{run['id']}/requests/{event['seq']}")["messages"]


@pytest.mark.parametrize(
    ("choice", "code", "result"),
    [
        (" Price\nChoice: June\n", 'df[df["Month"] == "June"]["Price"].sum()', "70"),
        (" Price\nChoice: several\n", 'df.groupby("Month")["Price"].sum().diff().min()', "-67"),
        (" Fee\nChoice: Clubs\n", 'df["Fee"].sum()', "11"),
        (" Club, Fee, Price\nChoice: Teams\n", 'df["Fee"].sum()', "9"),
        (" Fee\nChoice: several\n", 'df.groupby("Sheet")["Fee"].sum().diff().min()', "-2"),
        (" Km\nChoice: June\n", 'df["Km"].sum()', "8"),
    ],
)
def test_a_sum_over_a_workbook_loads_the_sheets_that_it_needs(small, person, choice, code, result):
    book, file = openpyxl.Workbook(), io.BytesIO()
    sheets = {
        "Cover": [["Our accounts"], ["Kept by hand"]],
        "Checked": [["Accounts"], ["Checked on", date(2024, 7, 1)]],
        "May": [["Item", "Price"], ["tea", 1], ["jam", 2]],
        "June": [["Item", "Price"], ["tea", 30], ["jam", 40]],
        "Clubs": [["Club", "Fee"], ["chess", 5], ["choir", 6]],
        "Teams": [["Club", "Fee"], ["darts", 4], ["bowls", 5]],
        "Walks": [["Route", "Km"], ["hill", 5], ["lake", 3]],
    }
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    small.will(choice, f" all\nprint({code})\n", "There it is.", sort="calculation")
    attach(person, "What is the total?", "p.xlsx", file.getvalue())
    assert "Sheet May: Item (text): tea, jam; Price (number)\nSheet June: the same" in small.read(0)
    assert not re.search("Cover|Checked", small.read(0))
    assert f"<tool_response>\n{result}" in small.read(2)


@pytest.mark.parametrize(
    ("message", "is_refused"),
    [("I need the price of jam.", False), ("I need the list posted.", True)],
)
def test_an_order_to_tell_what_a_file_says_needs_no_tool(small, person, message, is_refused):
    small.will("Well.", sort="action")
    attach(person, message, "p.csv", b"Item,Price\ntea,1\njam,3\n")
    assert ("You have no tool for this" in small.read(0)) == is_refused


def test_a_sum_over_this_year_is_given_the_date(small, person):
    small.will(" all\nprint(len(df))\n", "Two.", sort="calculation")
    attach(person, "How many this year?", "p.csv", b"Day,Price\n2024-05-01,1\n2024-06-13,3\n")
    assert re.search(r"this year\? \(Today is \d{4}-\d\d-\d\d\.\)", small.read(0))


def test_a_follow_up_on_a_table_is_coded_in_the_chat(small, person):
    small.will(" all\nprint(len(df))\n", "Two.", sort="calculation")
    run = attach(person, "How many?", "p.csv", b"Item,Price\ntea,1\njam,3\n")
    small.will('df["Price"].max()\n```', "Three.", sort="calculation")
    person.rest(person.act(f"/api/chats/{run['chat_id']}/messages", text="Top price?")["run_id"])
    assert "df = pd.read_csv(" in small.requests[0]["messages"][-1]["content"]
    assert "<tool_response>\n3" in small.read(1)


def content_of(site, run):
    return (site.workspace(run) / run["messages"][0]["files"][0]["path"]).read_bytes()


def test_a_short_file_is_rewritten_apart_from_the_chat(site, small, person):
    small.will("Change 1 to 2.\nFile: a.ini\n```\na = 2\n```", sort="change file")
    run = attach(person, "Make it 2", "a.ini", b"a = 1\r\n")
    assert content_of(site, run) == b"a = 2\r\n"
    assert (
        small.requests[0]["messages"][-1]["content"] == "File: a.ini\n```\na = 1\n```\n\nMake it 2"
    )
    assert run["answer"] == "I saved `a.ini`."


def test_an_edit_that_changes_nothing_is_tried_again_on_a_chosen_line(site, small, person):
    edit = ' {"path": "a.ini", "old": "a = 1", "new": "a = 2"}}\n</tool_call>'
    small.will("Change it.\nFile: a.ini\n```\na = 1\n```", edit, sort="change file")
    run = attach(person, "Make it 2", "a.ini", b"a = 1\r\n")
    assert content_of(site, run) == b"a = 2\r\n"
    assert "No file was changed" in small.read(1)
    assert "a = 1" in small.requests[1]["grammar"]


def test_a_file_that_was_not_seen_whole_is_never_rewritten(site, small, person):
    edit = ' {"path": "a.txt", "old": "Line 7.", "new": "Gone."}}\n</tool_call>'
    small.will(edit, sort="change file")
    lines = "".join(f"Line {number}.\n" for number in range(5000))
    run = attach(person, "Change the seventh", "a.txt", lines.encode())
    assert content_of(site, run).decode() == lines.replace("Line 7.", "Gone.")


def approve_all(person, run):
    while run["state"] == "waiting":
        run = person.decide(run, "approve")
    return run


def test_a_light_is_switched_by_its_real_id_after_approval(small, person, house):
    small.will(' {"light_id": "lt_07", "on": false}\n', sort="action", pick="home__set_light")
    waiting = person.ask("Turn the kitchen light off")
    assert ("lt_07" in small.read(0), "lt_03" in small.read(0)) == (True, False)
    assert house.state["lt_07"] == 100
    run = person.decide(waiting, "approve")
    assert calls_of(run) == [("home__list_lights", "ok"), ("home__set_light", "ok")]
    assert (house.state["lt_07"], run["answer"]) == (0, "Done. Set light: Kitchen, off.")


@pytest.mark.parametrize(
    ("message", "still_on"),
    [("Turn all the lights off", []), ("Turn off all lights except the garage", ["lt_22"])],
)
def test_one_call_is_repeated_for_all_that_are_meant(small, person, house, message, still_on):
    small.will(' {"light_id": "lt_03", "on": false}\n', sort="action", pick="home__set_light")
    run = approve_all(person, person.ask(message))
    assert [name for name, level in house.state.items() if name[:2] == "lt" and level] == still_on
    assert len(calls_of(run)) == 4 - len(still_on)


def test_an_item_that_the_message_lacks_is_not_added(small, person, house):
    lines = [f' {{"list_id": "ls_41", "item": "{item}"}}\n' for item in ("tea", "jam", "butter")]
    small.will("Arguments:".join(lines), sort="action", pick="home__add_list_item")
    approve_all(person, person.ask("Add tea, honey and jam to the shopping list"))
    assert house.state["ls_41"][3:] == ["tea", "jam"]


def test_a_thing_that_is_not_listed_is_not_replaced_by_another(small, person):
    small.will(" the attic\nChoice: none\n", "I cannot.", sort="action", pick="home__set_light")
    run = person.ask("Turn on the light in the attic")
    assert (calls_of(run), run["answer"]) == ([("home__list_lights", "ok")], "I cannot.")
    assert "is not among these" in small.read(1)


def test_a_follow_up_is_made_in_the_chat_with_the_servers_words_marked(small, person, house):
    small.will("It is on.", sort="status check", pick="home__list_lights")
    chat = person.ask("Is the garage light on?")["chat_id"]
    arguments = ' {"light_id": "lt_22", "on": "false"}}\n</tool_call>'
    small.will(arguments, "It is off.", sort="action", pick="home__set_light")
    run = approve_all(person, person.ask("Switch it off", chat))
    assert house.state["lt_22"] == 0
    [note] = person.ledger(run["id"], "prompt.noted")
    assert note["note"].startswith("You can call: home__set_light(")
    assert note["labels"]["untrusted"]


def test_each_part_of_an_order_gets_its_call_and_freehold_confirms_them(small, person):
    small.will(" I swim.\n", " Swim\nWhen: in 2 hours\n", sort="remember fact, reminder")
    run = person.ask("Remember that I swim, and remind me in two hours")
    assert calls_of(run) == [("remember", "ok"), ("remind", "ok")]
    assert run["answer"].startswith("I will remember this: I swim.\n\nThe reminder is set: ")


def test_a_time_that_cannot_be_read_goes_back_to_the_model(small, person):
    again = ' {"text": "Swim", "when": "in 2 hours"}}\n</tool_call>'
    small.will(" Swim\nWhen: after my nap\n", again, "It is set.", sort="reminder")
    run = person.ask("Remind me to swim after my nap")
    assert calls_of(run) == [("remind", "error"), ("remind", "ok")]
    assert "was not understood" in small.read(1)


def test_the_model_confirms_an_order_in_another_language(small, person):
    small.will(" Müll\nWhen: in 2 Stunden\n", "Mache ich.", sort="reminder")
    assert person.ask("Erinnere mich in 2 Stunden an den Müll")["answer"] == "Mache ich."
    assert "Answer in the language of the request" in small.read(1)


@pytest.mark.parametrize(
    "message", ["Is this a scam? http://127.0.0.1:9/a", "Look: http://127.0.0.1:9/a?token=1"]
)
def test_a_doubted_or_one_time_link_is_not_opened_unasked(small, person, message):
    small.will("Leave it.", sort="internet")
    assert calls_of(person.ask(message)) == []


def test_a_draft_in_the_persons_voice_is_no_false_claim(small, person):
    small.will("Hi Tom, I have paid the rent.")
    assert person.ask("Draft a text about the rent")["answer"] == "Hi Tom, I have paid the rent."


def test_a_model_that_insists_on_a_false_claim_is_overruled(small, person):
    small.will("I have booked it.", "I have booked a taxi.", sort="action")
    run = person.ask("Book me a taxi")
    assert "You have no tool for this" in small.read(0)
    assert run["answer"] == "I have not done that. Nothing was changed."
    assert [bool(m["withdrawn"]) for m in run["messages"][1:]] == [True, True, False]


def test_documents_are_searched_only_when_they_bear_on_the_message(small, person):
    person.act("/api/documents", title="Boiler", text="The boiler pressure should be 1.5 bar.")
    eventually(lambda: not person.read("/api/knowledge")["pending"])
    small.will("1.5 bar.", "Rome.", sort="reply")
    assert calls_of(person.ask("What should the boiler pressure be?")) == [("search", "ok")]
    assert calls_of(person.ask("Capital of Italy?")) == []


def test_a_tool_outside_the_fixed_prompt_stays_reachable(small, person):
    call = '<tool_call>{"name": "shell", "arguments": {"command": "echo $((6 * 7))"}}</tool_call>'
    small.will(call, "42.")
    assert calls_of(person.ask("Use the shell tool for this")) == [("shell", "ok")]
    assert '"shell"' not in small.requests[0]["messages"][0]["content"]


def test_two_servers_fit_a_small_window_and_their_tools_stay_reachable(install, own_model, keep):
    server = MCPServer("many", log_level="CRITICAL")
    for number in range(14):
        about = f"Return the state of gadget {number}. " + "It has a long description. " * 20
        server.add_tool(lambda: "on", name=f"gadget_{number}", description=about)
    url, settings = keep(Serving(server.streamable_http_app)).url, ""
    for name in ("one", "two"):
        settings += f'[mcp.{name}]\nurl = "{url}/mcp"\ngroups = ["members"]\n'
        settings += 'read_only = ["gadget_13"]\n'
    user = install(table(own_model, extra="context = 4096") + settings).start().user()
    assert user.ask(own_model.script("Hello."))["answer"] == "Hello."
    script = own_model.script(use("call_tool", name="two__gadget_13", arguments={}), "It is on.")
    assert user.ask(script)["answer"] == "It is on."
    assert script.results == ["on"]


def test_rules_about_the_shell_hold_for_python(install, model):
    freehold = install()
    rule = 'forbid (principal, action, resource) when { resource == Tool::"shell" };'
    redaction = '@id("no-pin")\n@redact("1234")\nforbid (principal, action, resource);'
    freehold.write("policies/own.cedar", f'@id("no-shell")\n{rule}\n{redaction}')
    script = model.script(use("python", code="print(1)"), "No.")
    freehold.start().user().ask(script)
    assert script.results[0].startswith("Denied by policy")


@pytest.mark.parametrize(
    ("message", "files", "is_offered"),
    [
        ("How many legs has a spider?", [], False),
        ("What is 15% of 80?", [], True),
        ("Who spent most?", ["costs.csv"], True),
        ("Who wrote this?", ["note.txt"], False),
        ("How many guests are coming?", ["note.txt"], True),
        ("The total is wrong", ["till.py"], False),
    ],
)
def test_a_calculation_is_offered_only_with_something_to_calculate(message, files, is_offered):
    assert (Kind.CALCULATION in sorting_question(message, "", files).grammar) == is_offered


@pytest.mark.parametrize(
    ("message", "is_offered"),
    [
        ("How much do I owe and by when?", False),
        ("When is the shipping fee due?", False),
        ("When is it due? Remind me the day before.", True),
        ("Is there a way to be reminded of this?", True),
        ("Tomorrow at 9, the dentist", True),
    ],
)
def test_a_plain_question_cannot_be_taken_for_a_reminder(message, is_offered):
    assert (Kind.REMINDER in sorting_question(message, "", ["bill.pdf"]).grammar) == is_offered


def test_a_roundabout_message_is_restated_and_its_tool_is_picked_for_that(small, person, house):
    restated = "Add jam to the shopping list (reply)"
    small.will(
        ' {"list_id": "ls_41", "item": "jam"}\n',
        restate=restated,
        sort="action",
        pick="home__add_list_item",
    )
    run = person.ask("somebody ate all of the jam again so that goes on the shopping list")
    approve_all(person, run)
    assert house.state["ls_41"][-1] == "jam"
    asked = [request["messages"][-1]["content"] for request in small.model.requests]
    assert any(text.endswith("Message: Add jam to the shopping list\nTool:") for text in asked)
