"""A typed function in a new module under tools/builtin/ is a tool, with no other edit."""

import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.installation import Installation, table
from tests.support.model import ScriptedModel, call, calls, use

pytestmark = pytest.mark.xdist_group("adding a tool")

MODULE = '''
from typing import Annotated

from pydantic import Field

from freehold.tools.functions import tool
from freehold.tools.tool import ToolContext


@tool(effect="read")
def count_words(text: str, least: Annotated[int, Field(ge=1, description="Letters")] = 1) -> int:
    """Count the words in a text."""
    return sum(len(word) >= least for word in text.split())


@tool(effect="outward", keywords=["postcard"])
async def greet(context: ToolContext, name: str, location: str | None = None) -> str:
    """Send a greeting."""
    return f"{context.owner.name} greets {name} in {location}."


@tool(effect="read", grants=["browser"])
def guarded() -> str:
    """Needs a grant."""
    return "Reached."


@tool(effect="read")
def divide(by: int) -> float:
    """Divide one by a number."""
    return 1 / by
'''
#: Runs Freehold as if the modules in a folder were in tools/builtin/.
PROGRAM = """
import runpy
from freehold.tools import builtin
builtin.__path__.append({folder!r})
runpy.run_module("freehold", run_name="__main__")
"""
RULE = """forbid (principal, action, resource == Tool::"count_words")
when { context.arguments has text && context.arguments.text like "*secret*" };"""


def with_module(folder, text, settings):
    (folder / "added").mkdir()
    (folder / "added" / "mine.py").write_text(text)
    site = Installation(folder / "home", settings)
    site.program = [sys.executable, "-c", PROGRAM.format(folder=str(folder / "added"))]
    return site


@pytest.fixture(scope="module")
def site(tmp_path_factory, model):
    with closing(with_module(tmp_path_factory.mktemp("adding"), MODULE, table(model))) as site:
        site.write("policies/words.cedar", RULE)
        yield site.start()


def test_the_default_agent_is_offered_it_after_the_tools_that_it_names(site, model):
    script = model.script(use("count_words", text="a bb ccc", least="2"), "Two.")
    site.user().ask(script)
    assert script.results == ["2"]
    declared = {tool["function"]["name"]: tool["function"] for tool in script.requests[0]["tools"]}
    order = ["consult", "count_words", "divide", "greet"]
    assert [name for name in declared if name in order] == order
    assert declared["count_words"]["description"] == "Count the words in a text."
    assert declared["count_words"]["parameters"] == {
        "type": "object",
        "properties": {
            "text": {"type": "string"},
            "least": {"type": "integer", "description": "Letters", "default": 1},
        },
        "required": ["text"],
    }


def test_its_arguments_its_grants_and_the_rules_are_checked(site, model):
    expected = {
        call("count_words", text="a", least=0): "Not run. Invalid arguments for count_words: least",
        call("count_words", text="a secret"): "Denied by policy.",
        call("guarded"): "lacks the grant browser",
        call("divide", by=0): "divide failed with ZeroDivisionError.",
    }
    script = model.script(calls(*expected), "Sorry.")
    assert site.user().ask(script)["answer"] == "Sorry."
    for result, part in zip(script.results, expected.values(), strict=True):
        assert part in result


def test_an_outward_one_needs_approval_and_is_denied_in_a_local_only_chat(site, model):
    user, greeting = site.user(), use("greet", name="Ada", location="Oslo")
    waiting = user.ask(script := model.script(greeting, "Sent."))
    assert waiting["pending"][0]["arguments"] == {"name": "Ada", "location": "Oslo"}
    user.decide(waiting, "approve")
    assert script.results == [f"{user.name} greets Ada in Oslo."]
    user.ask(script := model.script(greeting, "Sorry."), user.chat(data_class="local-only"))
    assert "nothing may leave the machine" in script.results[0]


def test_a_small_model_can_pick_it_for_a_message_with_its_keyword(tmp_path):
    questions = []

    def reply(request):
        last = request["messages"][-1]["content"]
        if last.endswith("Tool:"):
            questions.append(last)
            return " count_words\n"
        if last.endswith(("Wants:", "Class:")):
            return " action\n"
        return ' {"text": "one two"}}\n</tool_call>' if last.endswith('"arguments":') else "Done."

    with closing(ScriptedModel()) as model:
        model.otherwise = reply
        model.pages["/props"] = {
            "default_generation_settings": {"n_ctx": 16384},
            "chat_template_caps": {"supports_tools": True, "supports_tool_calls": False},
            "chat_template": "/system_override",
        }
        with closing(with_module(tmp_path, MODULE, table(model, extra='size = "small"'))) as site:
            user = site.start().user()
            run = user.ask("Count the words in: one two")
            assert [result["text"] for result in user.ledger(run["id"], "call.finished")] == ["2"]
    assert "count_words" in questions[0]
    assert "greet" not in questions[0]


@pytest.mark.parametrize(
    ("name", "error"),
    [("shell", "already a tool named shell"), ("a__b", "no __ in its name")],
)
def test_a_name_that_is_taken_or_ambiguous_stops_the_start(tmp_path, model, name, error):
    site = with_module(tmp_path, MODULE.replace("def divide", f"def {name}"), table(model))
    command = [*site.program, "policy", "check"]
    failed = subprocess.run(command, env=site.environment, capture_output=True, text=True)
    assert failed.returncode != 0
    assert error in failed.stderr
