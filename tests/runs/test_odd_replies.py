"""Replies that are no plain answer and no call that the server parsed."""

import base64
import io
import json
from pathlib import Path

import pytest
from PIL import Image

from freehold.ledger.events import ModelReplied
from freehold.models.apis.text_calls import CallReader
from freehold.worker.guidance.claims import claims_an_action
from tests.support.model import Reply, chunk, use

pytestmark = pytest.mark.xdist_group("odd-replies")

TOOLS = ["write_file", "read_file", "python", "remind"]
WRITE = ("write_file", {"path": "a.txt", "content": "hi"})
AS_JSON = '{"name": "write_file", "arguments": {"path": "a.txt", "content": "hi"}}'
AS_XML = (
    "<tool_call>\n<function=write_file>\n<parameter=path>\na.txt\n</parameter>\n"
    "<parameter=content>\nhi\n</parameter>\n</function>\n</tool_call>"
)
RECORDED = json.loads(Path(__file__).with_name("recorded_replies.json").read_text())


@pytest.fixture
def freehold(in_process):
    return in_process


class Shown(list):
    def add(self, text, reasoning):
        self.append(text)


def read(text, reasoning="", tools=TOOLS):
    """Stream a reply a character at a time. No viewer may see text that is later taken back."""
    reader = CallReader(shown := Shown(), tools)
    for character in text:
        reader.add(character, "")
    reply = reader.finish(ModelReplied(text=text, reasoning=reasoning))
    assert reply.text.startswith("".join(shown))
    return reply.text.strip(), [(c.name, json.loads(c.arguments)) for c in reply.calls], shown


@pytest.mark.parametrize(
    "text",
    [
        f"<tool_call>\n{AS_JSON}\n</tool_call>",
        f"<tool_call>{AS_JSON}",
        f"<tool_call>[{AS_JSON}]</tool_call>",
        f"<tool_call>\n```json\n{AS_JSON}\n```\n</tool_call>",
        f"<tool_call>{AS_JSON}</tool_call>\n<tool_response>Made up</tool_response> Done!",
        AS_JSON,
        AS_JSON.replace("arguments", "parameters"),
        f"```json\n{AS_JSON}\n```",
        f"[TOOL_CALLS][{AS_JSON}]",
        '[TOOL_CALLS]write_file[ARGS]{"path": "a.txt", "content": "hi"}',
        f"<|python_tag|>{AS_JSON}",
        json.dumps(
            {"type": "function", "function": {"name": WRITE[0], "arguments": json.dumps(WRITE[1])}}
        ),
        AS_XML,
        '<function=write_file>{"path": "a.txt", "content": "hi"}</function>',
        '<function_calls><invoke name="write_file"><parameter name="path">a.txt</parameter>'
        '<parameter name="content">hi</parameter></invoke></function_calls>',
        '[write_file(path="a.txt", content="hi")]',
    ],
)
def test_a_call_is_read_in_each_common_form(text):
    assert read(text)[:2] == ("", [WRITE])


@pytest.mark.parametrize("call", [AS_JSON, AS_XML])
def test_a_call_may_follow_words_or_end_the_reasoning(call):
    assert read(f"One moment.\n{call}")[:2] == ("One moment.", [WRITE])
    assert read("", reasoning=f"I should write it.\n{call}")[1] == [WRITE]
    assert read("", reasoning=f"{call}\nNo, that would be wrong.")[1] == []


@pytest.mark.parametrize(
    "text",
    [
        f"A call looks like this:\n```xml\n<tool_call>{AS_JSON}</tool_call>\n```",
        f"For example:\n```json\n{AS_JSON}\n```",
        f"Write `<tool_call>{AS_JSON}</tool_call>`",
        f"A model writes <tool_call>{AS_JSON}</tool_call> and then waits.",
        f"The form:\n<tool_call>{AS_JSON}</tool_call>\nI have not run it.",
        f"A call looks like this:\n{AS_JSON}",
        f"See\n~~~\n<tool_call>{AS_JSON}</tool_call>",
        f"See\n\n    <tool_call>{AS_JSON}</tool_call>",
        "<code>\n```bash\nls\n```\n</code>",
        f"> <tool_call>{AS_JSON}</tool_call>",
        '{"name": "Miso", "age": 3}',
        '```json\n{"name": "Miso"}\n```',
        "```python\nprint(1)\n```",
        "python is a language, and 1 < 2 [citation needed]",
    ],
)
def test_an_example_in_an_answer_is_no_call(text):
    assert read(text)[:2] == (text, [])


def test_an_ordinary_answer_is_not_held_back():
    assert (
        "".join(read("Rome is the capital.\n- It is old")[2]) == "Rome is the capital.\n- It is old"
    )


def test_code_and_files_are_written_in_blocks():
    code = 'print("a\\tb")\n'
    assert read(f"<code>\n```python\n{code}```")[1] == [("python", {"code": code})]
    assert read('<code>\nFile: a b.md\n````\n```\n"x"\n```\n````\n</code>')[1] == [
        ("write_file", {"path": "a b.md", "content": '```\n"x"\n```\n'})
    ]


def test_a_file_may_hold_a_code_block():
    content = "# Use\n```sh\nmake\n```\nThat is all.\n"
    assert read(f"<code>\nFile: a.md\n```\n{content}```")[1] == [
        ("write_file", {"path": "a.md", "content": content})
    ]


@pytest.mark.parametrize("case", RECORDED, ids=[case["about"] for case in RECORDED])
def test_a_real_models_recorded_reply_is_understood(case):
    text, calls, _ = read(case["text"], case.get("reasoning", ""), case.get("tools", TOOLS))
    assert [name for name, _ in calls] == case.get("calls", [])
    assert claims_an_action(text) == case.get("claims", False)


@pytest.mark.parametrize(
    ("answer", "claims"),
    [
        ("I turned off the light.", True),
        ("Sure! I've added milk to your list.", True),
        ("Your table has been booked for eight.", True),
        ("I have created the file plan.txt for you.", True),
        ("Ich habe das Licht im Flur ausgeschaltet.", True),
        ("I haven't sent it, as I cannot send mail.", False),
        ("Once the alarm is set, press OK.", False),
        ("Shall I tell you when the oven is now off?", False),
        ("I have written a poem for you:\nRoses are red", False),
        ('You could write: "I have sent the rent today."', False),
    ],
)
def test_a_claim_is_told_from_other_talk(answer, claims):
    assert claims_an_action(answer) == claims


def test_a_call_left_in_the_text_runs_and_is_never_shown(freehold, model, user):
    run = user.ask(model.script(AS_XML, "Done."))
    assert (freehold.workspace(run) / "a.txt").read_text().strip() == "hi"
    streamed = [data["text"] for name, data, _ in user.events(run["id"]) if name == "token"]
    assert run["answer"] == "".join(streamed) == "Done."


@pytest.mark.parametrize(
    "cut",
    [AS_XML[:-35], f"<tool_call>{AS_JSON[:-4]}", "<code>\nFile: a.txt\n```\nhi\n"],
    ids=["xml", "json", "block"],
)
def test_a_call_that_is_cut_off_never_runs(freehold, model, user, cut):
    script = model.script(cut, "I could not.")
    run = user.ask(script)
    assert "cut short" in script.results[0]
    assert not (freehold.workspace(run) / "a.txt").exists()


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("I turned off the light.", "false claim"),
        ("<tool_response>\nok\n</tool_response>", "markup"),
        (Reply(raw=[chunk("stop")]), "empty"),
    ],
)
def test_a_reply_that_cannot_stand_is_sent_back_once(model, user, reply, reason):
    script = model.script(reply, "I cannot do that.")
    run = user.ask(script)
    assert run["answer"] == "I cannot do that."
    assert [event["reason"] for event in user.ledger(run["id"], "model.corrected")] == [reason]
    assert script.bodies[1].startswith(script.bodies[0].removesuffix(b"]}"))


def test_a_claim_with_a_call_behind_it_stands(model, user):
    script = model.script(use("write_file", path="a.txt", content="hi"), "I saved a.txt.")
    assert user.ask(script)["answer"] == "I saved a.txt."
    assert len(script.requests) == 2


def test_the_contents_of_an_unread_attachment_are_challenged(model, user):
    script = model.script("The file says that all is well.", "I have not read it.")
    said = {"text": script.text, "files": [user.upload("note.txt", b"Flood!")["id"]]}
    run = user.rest(user.act(f"/api/chats/{user.chat()}/messages", **said)["run_id"])
    assert run["answer"] == "I have not read it."
    assert "You have not read that file" in script.requests[1]["messages"][-1]["content"]


def test_a_model_that_goes_in_circles_is_told(model, user):
    script = model.script(*[use("shell", command="echo same")] * 4, "It says same.")
    user.ask(script)
    assert ["same call before" in result for result in script.results] == [False] * 3 + [True]


def test_no_turn_is_invented_before_a_photo(model, user):
    Image.new("RGB", (8, 8), "red").save(photo := io.BytesIO(), "PNG")
    make = f"echo {base64.b64encode(photo.getvalue()).decode()} | base64 -d > red.png"
    script = model.script(use("shell", command=make), use("read_file", path="red.png"), "Red.")
    assert user.ask(script)["answer"] == "Red."
    result, shown = script.requests[-1]["messages"][-2:]
    assert (result["role"], shown["content"][-1]["type"]) == ("tool", "image_url")
