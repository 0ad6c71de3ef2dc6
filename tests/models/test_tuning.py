"""Size, thinking and sampling: what each kind of server is sent, and who decides."""

import jinja2
import pytest

from freehold.models.apis.probe import Traits
from freehold.models.apis.templates import stable_template
from freehold.models.endpoint import Endpoint
from freehold.models.local.artifacts import DEFAULT
from freehold.settings.models import ModelSettings
from tests.support.installation import table

KEEP = {"preserve_thinking": True, "preserve_reasoning": True}


def endpoint_of(traits, **settings):
    endpoint = Endpoint(None, "m", ModelSettings(url="http://127.0.0.1:1/v1", **settings), None)
    endpoint.traits = traits
    return endpoint


def sent(endpoint, switch=None, *, failed=False, **options):
    think = endpoint.wants_thinking(switch, after_failure=failed)
    return endpoint.request([], [], options, "owner", think=think).options


@pytest.mark.parametrize("by_default", [True, False])
def test_a_large_model_with_no_settings_is_left_to_its_server(by_default):
    large = endpoint_of(Traits("llama", can_think=True, thinks_by_default=by_default))
    assert sent(large) == {"model": "m", "chat_template_kwargs": KEEP}
    switched = sent(large, not by_default)["chat_template_kwargs"]
    assert switched["enable_thinking"] is not by_default
    assert sent(endpoint_of(Traits()), switch=False) == {"model": "m"}


@pytest.mark.parametrize(
    ("setting", "switch", "failed", "thinks"),
    [
        ("auto", None, False, False),
        ("auto", None, True, True),
        ("auto", False, True, False),
        ("off", None, True, False),
        ("off", True, False, True),
        ("on", None, False, True),
    ],
)
def test_the_switch_decides_and_then_the_setting(setting, switch, failed, thinks):
    small = endpoint_of(Traits("llama", parameters=3 * 10**9, can_think=True), thinking=setting)
    options = sent(small, switch, failed=failed)
    assert options["chat_template_kwargs"]["enable_thinking"] is thinks
    assert options.get("thinking_budget_tokens") == (1024 if thinks else None)


def test_each_server_is_told_in_its_own_words():
    ollama = endpoint_of(Traits("ollama", can_think=True), thinking="off")
    assert sent(ollama)["reasoning_effort"] == "none"
    assert "reasoning_effort" not in sent(ollama, switch=True)
    vllm = endpoint_of(Traits("vllm", can_think=True), thinking_budget=50)
    assert sent(vllm)["thinking_token_budget"] == 50


@pytest.mark.parametrize(
    ("traits", "wording"),
    [
        ({"parameters": 135 * 10**6}, "plain"),
        ({"parameters": 8 * 10**9}, "hermes"),
        ({"parameters": 27 * 10**9}, "plain"),
        ({"template_is_smollm3": True}, "smollm3"),
    ],
)
def test_the_wording_of_prompted_tools_suits_the_model(traits, wording):
    endpoint = endpoint_of(Traits("llama", template_has_tools=False, **traits))
    assert endpoint.dialect.wording == wording


def test_a_request_outranks_the_settings_which_outrank_the_card():
    qwen = endpoint_of(Traits("llama", can_think=True), top_k=5)
    qwen.card = DEFAULT.card
    plain, thinking = sent(qwen, switch=False), sent(qwen, switch=True)
    assert (plain["temperature"], thinking["temperature"], plain["top_k"]) == (0.7, 1, 5)
    assert sent(qwen, top_k=1)["top_k"] == 1


def test_thinking_changes_only_the_end_of_a_smollm3_prompt():
    template = jinja2.Template(stable_template("{# /system_override #}"))
    turns = [("system", "Be brief.\n/system_override"), ("user", "Hi"), ("assistant", "Hello")]
    messages = [{"role": role, "content": text} for role, text in [*turns, ("user", "Again")]]
    on, off = (
        template.render(messages=messages, add_generation_prompt=True, enable_thinking=thinks)
        for thinks in (True, False)
    )
    assert on.startswith("<|im_start|>system\nBe brief.<|im_end|>\n")
    assert on.endswith("assistant\n<think>\n")
    assert off == f"{on}\n</think>\n"
    assert template.render(messages=messages[:3]).startswith(
        template.render(messages=messages[:2], add_generation_prompt=True, enable_thinking=False)
    )


def test_a_server_is_probed_and_then_tuned_on_the_page_and_in_a_chat(install, own_model):
    def rendered(body):
        thinks = body.get("chat_template_kwargs", {}).get("enable_thinking", True)
        return {"prompt": "assistant\n" + ("" if thinks else "<think></think>")}

    caps = {"supports_tools": True, "supports_tool_calls": False}
    own_model.pages["/props"] = {"chat_template_caps": caps}
    own_model.pages["/apply-template"] = rendered
    own_model.pages["/v1/models"] = {"data": [{"id": "main", "meta": {"n_params": 3 * 10**9}}]}
    freehold = install(table(own_model, extra="temperature = 0.3\ntop_p = 0.5"))
    freehold.write("agents/plain.md", "Be brief.")
    admin, member = freehold.start().user(admin=True, kind="terminal"), freehold.user()

    def asked(chat):
        run = member.ask(own_model.script("Hello."), chat)
        return member.ledger(run["id"], "model.requested")[-1]

    first = asked(chat := member.chat(agent="plain"))
    assert (first["dialect"]["prompted"], first["dialect"]["wording"]) == (True, "hermes")
    assert first["options"]["chat_template_kwargs"]["enable_thinking"] is False
    assert member.read("/api/options")["models"][0]["can_think"]

    path, tuning = "/api/admin/models/main/tuning", {"temperature": 0.9, "thinking_budget": 64}
    assert member.put(path, json=tuning).status_code == 403
    assert admin.put(path, json={"temperature": 9}).status_code in (400, 422)
    assert admin.put(path, json=tuning).json()["tuning"] == tuning
    assert member.patch(f"/api/chats/{chat}", json={"thinking": True}).json()["thinking"] is True
    freehold.crash()
    options = asked(chat)["options"]
    assert (options["temperature"], options["top_p"]) == (0.9, 0.5)
    assert options["thinking_budget_tokens"] == 64

    admin.put(path, json={}).raise_for_status()
    options = asked(member.chat(agent="plain", thinking=True))["options"]
    assert (options["temperature"], options["thinking_budget_tokens"]) == (0.3, 1024)
