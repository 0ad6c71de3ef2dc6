"""The real engine, with the real tiny model, which is downloaded as a user's would be."""

import asyncio
import re
import shutil
from argparse import Namespace

import httpx
import openai
import psutil
import pytest

from bench.jobs.baseline import GaveUp, open_engine
from freehold.models.apis import grammar
from freehold.models.local.artifacts import DEFAULT, SMOLLM3, TINY, Choice
from freehold.tools.registry import BUILT_IN
from tests.support.installation import eventually

pytestmark = pytest.mark.xdist_group("engine")


def engine_of(installation):
    [child] = psutil.Process(installation.process.pid).children()
    return child


def test_a_refused_model_is_replaced_in_plain_words_and_only_once(embedded, refusing_hub):
    embedded.write("agents/plain.md", "Be brief.")
    result = embedded.run("ask", "--agent", "plain", "What is the capital of France?")
    assert result.stdout.strip()
    assert "hub refused Qwen3.5" in result.stderr
    assert "hub refused SmolLM3" in result.stderr
    assert "freehold model upgrade" in result.stderr
    sources = list(dict.fromkeys(path.split("/")[1] for path in refusing_hub.asked))
    assert sources == ["unsloth", "ggml-org", "HuggingFaceTB"]

    asked = len(refusing_hub.asked)
    [notice] = embedded.start().user().read("/api/status")["notices"]
    assert notice in result.stderr
    assert len(refusing_hub.asked) == asked > 0
    assert "Nothing was changed" in embedded.run("model", "use", "default", expect=1).stderr
    assert "Nothing was changed" in embedded.run("model", "upgrade", expect=1).stderr
    assert re.search(r"tiny .* in use", embedded.run("model", "list").stdout)


def test_a_home_that_fell_back_to_tiny_is_upgraded_by_its_admin(embedded):
    Choice(name="tiny", reason="the hub refused another").save(embedded.home)
    admin, member = embedded.start().user(admin=True, kind="terminal"), embedded.user()
    assert admin.read("/api/status")["upgrade"]["title"].startswith("Qwen3.5")
    assert member.read("/api/status")["upgrade"] is None
    assert member.post("/api/admin/host/upgrade").status_code == 403

    admin.post("/api/admin/host/upgrade").raise_for_status()
    eventually(lambda: "not upgraded" in str(admin.read("/api/status")["notices"]))
    # The tiny weights stand in for SmolLM3's, which are too large for a test.
    shutil.copy(TINY.path(embedded.home), SMOLLM3.path(embedded.home))
    admin.post("/api/admin/host/upgrade").raise_for_status()
    eventually(lambda: admin.read("/api/status")["model"] == SMOLLM3.title)
    assert admin.read("/api/status")["upgrade"] is None
    assert admin.post("/api/admin/host/upgrade").status_code == 409


def test_weights_run_without_their_vision_projector_or_with_a_damaged_one(embedded, refusing_hub):
    TINY.path(embedded.home).rename(DEFAULT.path(embedded.home))
    Choice(name="default").save(embedded.home)
    user = embedded.start().user()
    hello = {"model": "embedded", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 2}
    assert user.act("/v1/chat/completions", **hello)["choices"][0]["finish_reason"]
    assert refusing_hub.asked == []

    DEFAULT.projector.path(embedded.home).write_bytes(b"GGUF, but not really")
    eventually(
        lambda: user.act("/v1/chat/completions", **hello) and "see images" in embedded.output
    )
    assert user.act("/v1/chat/completions", **hello)["choices"][0]["finish_reason"]


def test_the_engine_accepts_every_grammar_that_guides_a_small_model(embedded):
    tools = [tool.spec().declaration for tool in BUILT_IN.values()]
    odd = ['a "b"', "Küche\\"]
    grammars = [
        grammar.calls_or_text(tools),
        *(grammar.rest_of_calls(tool, 3) for tool in tools),
        grammar.lines_of_arguments({"properties": {"id": {"enum": odd}}, "required": ["id"]}, 2),
        grammar.labelled_lines(["What", "When"], 2),
        *(make(odd) for make in (grammar.remark_and_file, grammar.remark_and_choice)),
        *(make() for make in (grammar.rest_of_block, grammar.rest_of_file, grammar.rest_of_answer)),
        grammar.choice_of(odd, 2),
        grammar.sentences(2),
    ]

    async def refused():
        options = Namespace(weights=TINY.path(embedded.home), artifact="tiny", sampling=None)
        found = []
        async with open_engine(options) as engine:
            for rules in [*grammars, "root ::= missing"]:
                try:
                    await engine.ask(
                        "/completion", {"prompt": "A", "n_predict": 2, "grammar": rules}
                    )
                except GaveUp:
                    found.append(rules)
        return found

    assert asyncio.run(refused()) == ["root ::= missing"]


def test_the_tiny_model_answers_and_calls_a_tool(embedded):
    with openai.OpenAI(
        base_url=f"{embedded.start().url}/v1", api_key=embedded.user().key
    ) as client:

        def ask(text):
            messages = [{"role": "user", "content": text}]
            return client.chat.completions.create(
                model="supervisor", messages=messages, temperature=0
            )

        assert "Paris" in ask("What is the capital of France?").choices[0].message.content
        reply = ask("Write a file named hello.txt with the text: good morning")
    [written] = embedded.home.glob("workspaces/*/hello.txt")
    assert written.read_text() == "good morning"
    story = embedded.run("explain", reply.id.removeprefix("chatcmpl-")).stdout
    assert re.search(r"proposed .* write_file.*allow.*Saved hello.txt", story, re.DOTALL)
    assert "SmolLM2 135M is up in the running server" in embedded.run("doctor").stdout


def test_the_engine_has_a_key_is_restarted_and_dies_with_the_server(embedded):
    user = embedded.start().user()
    hello = {"model": "embedded", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 4}
    assert user.act("/v1/chat/completions", **hello)["choices"][0]["finish_reason"]
    first = engine_of(embedded)
    [address] = [c.laddr for c in first.net_connections() if c.status == "LISTEN"]
    assert address.ip == "127.0.0.1"
    direct = httpx.post(f"http://127.0.0.1:{address.port}/v1/chat/completions", json=hello)
    assert direct.status_code == 401

    first.kill()
    eventually(lambda: not first.is_running())
    assert user.act("/v1/chat/completions", **hello)["choices"][0]["finish_reason"]
    second = engine_of(embedded)
    embedded.kill()
    assert psutil.wait_procs([second], timeout=60)[1] == [] or second.status() == "zombie"


def test_damaged_weights_are_named(embedded):
    DEFAULT.path(embedded.home).write_bytes(b"GGUF, but not really")
    embedded.run("model", "pull", "default")
    assert "could not load" in embedded.run("ask", "Hello", expect=1).stderr


@pytest.mark.parametrize(
    ("gib", "profile"), [(16, "default"), (7.6, "default"), (3.8, "small"), (1.9, "tiny")]
)
def test_a_machine_short_of_memory_gets_a_smaller_profile_and_is_told(gib, profile):
    choice = Choice.for_memory(int(gib * (1 << 30)))
    assert choice.name == profile
    assert (f"only {gib} GiB" in (choice.notice or "")) == (profile != "default")
