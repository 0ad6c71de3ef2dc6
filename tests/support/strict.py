"""A model server as strict as the strictest real ones, with a window that it enforces."""

import json
import re
from functools import lru_cache

import jinja2

from tests.support.model import Reply

# Like Qwen's, it shows reasoning only since the last user message, unless it is told to keep it.
TEMPLATE = """
{%- set ns = namespace(last_query_index=0) %}
{%- for message in messages %}
  {%- if message.role == 'user' %}{% set ns.last_query_index = loop.index0 %}{% endif %}
{%- endfor %}
{%- if tools %}{{ '<|im_start|>system\\n' }}{{ tools | tojson }}{{ '<|im_end|>\\n' }}{% endif %}
{%- for message in messages %}
  {{- '<|im_start|>' + message.role + '\\n' }}
  {%- if message.role == 'assistant' and message.reasoning_content %}
    {%- if loop.index0 > ns.last_query_index %}
      {{- '<think>' + message.reasoning_content + '</think>' }}
    {%- endif %}
  {%- endif %}
  {{- message.content or '' }}
  {%- for call in message.tool_calls or [] %}
    {{- '<tool_call>\\n' }}{{ call.function | tojson }}{{ '\\n</tool_call>' }}
  {%- endfor %}
  {{- '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}
"""

_TOKEN = re.compile(r"<\|\w+\|>| ?[A-Z]?[a-z]{1,6}|[^\w\s]{1,2}|\S|\s+")
_JINJA = jinja2.Environment()
_JINJA.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False)
_RENDER = _JINJA.from_string(TEMPLATE).render

OVERFLOWS = {
    "llama": lambda size, window: {
        "error": {
            "code": 400,
            "message": "the request exceeds the available context size",
            "type": "exceed_context_size_error",
            "n_prompt_tokens": size,
            "n_ctx": window,
        }
    },
    "vllm": lambda size, window: {
        "error": {
            "message": f"This model's maximum context length is {window} tokens.",
            "code": 400,
        }
    },
    "sglang": lambda size, window: {
        "object": "error",
        "message": f"Input ({size} tokens) exceeds the maximum allowed length ({window} tokens).",
    },
    "ollama": lambda size, window: {"error": {"message": "input longer than the context length"}},
}


def render(request):
    return _RENDER(
        messages=request["messages"], tools=request.get("tools"), add_generation_prompt=True
    )


def count(text):
    # Each request repeats the messages of the one before, and no token spans two messages.
    first, *others = text.split("\n<|im_start|>")
    parts = [first, *(f"<|im_start|>{other}" for other in others)]
    return sum(_count_part(f"{part}\n") for part in parts[:-1]) + _count_part(parts[-1])


@lru_cache(maxsize=256)
def _count_part(text):
    return _TOKEN.subn("", text)[1]


def is_summary(request):
    return "Write a summary" in str(request["messages"][-1]["content"])


def check_well_formed(messages):
    expected, unanswered = "user", []
    for position, message in enumerate(messages):
        role = message["role"]
        if role == "system":
            assert position == 0, "a system message that is not first"
        elif role == "tool":
            assert message["tool_call_id"] == unanswered.pop(0), "a result without its call"
        else:
            assert not unanswered, "a call without its result"
            assert role == expected, "the roles do not alternate"
            calls = message.get("tool_calls", [])
            assert message["content"] or calls, "an empty message"
            assert all(isinstance(json.loads(c["function"]["arguments"]), dict) for c in calls)
            unanswered = [call["id"] for call in calls]
            expected = "assistant" if role == "user" or calls else "user"
    assert not unanswered
    assert expected == "assistant", "it ends with the model's own message"


class Strict:
    """Takes over a scripted model. `tells` is how it makes its window known, if it does."""

    def __init__(self, model, window, answer, *, tells=None, overflow="vllm"):
        self.model = model
        self.window = window
        self.answer = answer
        self.summary = lambda request: "The story so far."
        self.refused = []
        self.served = []
        self._overflow = OVERFLOWS[overflow]
        model.pages.clear()
        model.otherwise = self._reply
        if tells == "llama":
            model.pages["/props"] = {"default_generation_settings": {"n_ctx": window}}
            model.pages["/apply-template"] = lambda body: {"prompt": render(body)}
            model.pages["/tokenize"] = lambda body: {"tokens": [0] * count(body["content"])}
        elif tells == "vllm":
            model.pages["/v1/models"] = {"data": [{"id": "served", "max_model_len": window}]}
            model.pages["/tokenize"] = lambda body: {"count": count(render(body))}

    def _reply(self, request):
        size = count(render(request))
        if size + request.get("max_tokens", 0) > self.window:
            self.refused.append(request)
            return Reply(refusal=(400, self._overflow(size, self.window)))
        self.served.append(request)
        reply = (self.summary if is_summary(request) else self.answer)(request)
        reply = Reply(reply) if isinstance(reply, str) else reply
        reply.usage = {"prompt_tokens": size, "completion_tokens": count(reply.text)}
        return reply
