"""The guidance of a small model on an Ollama, which takes no grammar and may cache one prompt."""

import json
import os
import re

import jinja2
import pytest
from aiohttp import web

from freehold.models.apis import grammar
from freehold.models.apis.ollama.matching import Matcher
from freehold.models.apis.templates import SYSTEM_OVERRIDE, stable_template, written_out

FAN = {"properties": {"id": {"enum": ["é😀"]}, "speeds": {"type": "array"}}, "required": ["id"]}


@pytest.mark.parametrize(
    ("rules", "allowed", "forbidden"),
    [
        (grammar.choice_of(["reply", "action"], 2), " reply, action\n", " reply, action,"),
        (grammar.sentences(1), "I have set it to 17.5 degrees now.", "<tool_call>"),
        (grammar.labelled_lines(["What", "When"], 1), " Tea\nWhen: at 5\n", " Tea\nWhat"),
        (grammar.remarks_with_choices(["edit"], 2), " Fix it (edit); Add (edit)", " Fix (reply"),
        (grammar.remark_and_prints(1), " all\nprint(df)\n", " all\ndf"),
        (grammar.remark_and_file(["a.txt"]), "Add b.\nFile: a.txt\n```\nb\n```", "Add.\nFile: b"),
        (grammar.rest_of_block(), "x = 1\n\n```sh\nls\n```\n```\n", "x\n```\nprint"),
        (
            grammar.lines_of_arguments(FAN, 1),
            ' {"id": "é😀", "speeds": [1, [2.5, {"a": "\\"\\u00e9"}]]}\n',
            ' {"id": "x',
        ),
    ],
)
def test_a_grammar_is_matched_letter_by_letter(rules, allowed, forbidden):
    matcher = Matcher(rules)
    assert all(matcher.allows(allowed[:end]) for end in range(len(allowed)))
    assert matcher.is_complete(allowed)
    assert not matcher.is_complete("")
    assert not matcher.allows(forbidden)


@pytest.mark.parametrize("thinks", [False, True])
def test_smollm3_reads_the_same_prompt_as_on_the_embedded_engine(thinks):
    turns = [("system", f"Be brief.\n{SYSTEM_OVERRIDE}"), ("user", "Hi"), ("assistant", "\nHi.")]
    turns.append(("user", "Rain?"))
    rendered = jinja2.Template(stable_template(SYSTEM_OVERRIDE)).render(
        messages=[{"role": role, "content": text} for role, text in turns],
        add_generation_prompt=True,
        enable_thinking=thinks,
    )
    assert written_out("smollm3", turns, thinks=thinks) == rendered


def test_on_a_cpu_no_question_pushes_the_chat_out_of_the_cache(install, own_model):
    bodies = []

    def generate(body):
        if not (prompt := body.get("prompt")):
            own_model.pages["/api/ps"] = {"models": [{"name": "main:latest", "size_vram": 0}]}
            return {}
        bodies.append(body)
        text = "Lisbon."
        if prompt.endswith("Class:"):
            text = " reminder\nMessage: More" if "bread" in prompt[-80:] else " reply"
        elif prompt.endswith("What:"):
            text = " Bread\nWhen: in 40 minutes\nMessage: More"
        events = [{"response": part} for part in re.findall(r" ?\w+|\W", text)] + [{"done": True}]
        lines = "\n".join(map(json.dumps, events))
        return web.Response(text=lines, content_type="application/x-ndjson")

    facts = {"general.architecture": "smollm3", "general.parameter_count": 3 * 10**9}
    own_model.pages |= {
        "/api/ps": {"models": []},
        "/api/version": {"version": "0.24.0"},
        "/api/show": {"model_info": facts, "capabilities": ["completion"]},
        "/api/generate": generate,
    }
    freehold = install(f'[models.main]\nurl = "{own_model.url}"\n').start()
    person = freehold.user()
    chat = person.chat()
    assert person.ask("What is the capital of Portugal?", chat)["answer"] == "Lisbon."
    run = person.ask("Remind me in 40 minutes about the bread.", chat)
    assert [call["tool"] for call in person.ledger(run["id"], "call.judged")] == ["remind"]

    prompts = [body["prompt"] for body in bodies]
    shared = os.path.commonprefix(prompts)  # noqa: RUF071
    assert "Class: reply" in shared
    assert "</tools>" in shared
    sorting = [prompt for prompt in prompts if prompt.endswith("Class:")][-1]
    assert len(sorting.partition("Lisbon.")[2]) in range(1, 1200)
    assert {(body["options"]["num_ctx"], body["keep_alive"]) for body in bodies} == {(16384, "24h")}
    story = freehold.run("explain", run["id"]).stdout
    seq = re.search(r"^ *(\d+) .*guidance", story, re.MULTILINE)[1]
    rebuilt = freehold.run("explain", run["id"], "--request", seq).stdout
    assert json.loads(rebuilt)["prompt"] == sorting
