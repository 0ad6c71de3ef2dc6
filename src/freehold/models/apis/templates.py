"""Chat templates to use where a model's own is missing, or has a prompt read again and again."""

from collections.abc import Sequence

from freehold.ledger.events import Template

END_OF_TURN = "<|im_end|>"

#: With this mark, SmolLM3's template adds nothing to the system message, not even today's date.
SYSTEM_OVERRIDE = "/system_override"

# Qwen3.5's template shows a reply one way until the next user message and another way after it,
# which makes the engine read the whole last turn again. Later Qwen templates have this switch.
_UNSTABLE = "if loop.index0 > ns.last_query_index"
_STABLE = (
    "if (preserve_thinking is defined and preserve_thinking) or loop.index0 > ns.last_query_index"
)

# SmolLM3's own template puts today's date in the system message, and renders that message and
# every past turn differently while the model thinks. Here only the last line depends on thinking.
# Freehold writes the tools into the messages itself, so this template has no place for them.
# A final reply shows its reasoning, as llama.cpp learns from that which tags a budget applies to.
_SMOLLM3 = r"""
{%- set system = messages[0].content if messages[0].role == "system" else "" -%}
{%- set thinks = enable_thinking is not defined or enable_thinking -%}
{{- "<|im_start|>system\n" -}}
{%- if "/system_override" in system -%}
    {{- system.replace("/system_override", "").rstrip() -}}
{%- else -%}
    {%- set thinks = thinks and "/no_think" not in system -%}
    {%- set instructions = system.replace("/no_think", "").strip() -%}
    {{- "## Metadata\n\nKnowledge Cutoff Date: June 2025\nReasoning Mode: /no_think\n\n" -}}
    {{- "## Custom Instructions\n\n" ~ (instructions or "You are a helpful assistant.") ~ "\n\n" -}}
{%- endif -%}
{{- "<|im_end|>\n" -}}
{%- for message in messages -%}
    {%- set text = message.content if message.content is string else "" -%}
    {%- if message.role == "assistant" -%}
        {%- set thought = message.reasoning_content if loop.last else "" -%}
        {{- "<|im_start|>assistant\n<think>\n" ~ (thought or "") ~ "\n</think>\n" -}}
        {{- text.lstrip("\n") ~ "<|im_end|>\n" -}}
    {%- elif message.role != "system" or not loop.first -%}
        {{- "<|im_start|>user\n" ~ text ~ "<|im_end|>\n" -}}
    {%- endif -%}
{%- endfor -%}
{%- if add_generation_prompt -%}
    {{- "<|im_start|>assistant\n<think>\n" ~ ("" if thinks else "\n</think>\n") -}}
{%- endif -%}
"""


def stable_template(own: str) -> str:
    """Return a template to use in place of the model's own, or nothing if its own will do."""
    if SYSTEM_OVERRIDE in own:
        return _SMOLLM3.strip()
    return own.replace(_UNSTABLE, _STABLE) if _UNSTABLE in own else ""


def written_out(template: Template, turns: Sequence[tuple[str, str]], *, thinks: bool) -> str:
    """Return the text of a prompt, up to the start of the reply. Each turn is a role and a text.

    For SmolLM3 it is what the template above makes of messages that Freehold has worded for it.
    """
    thinking = "<think>\n" if template == "smollm3" else ""
    no_thinking = thinking and f"{thinking}\n</think>\n"
    parts = []
    for number, (role, text) in enumerate(turns):
        if role == "assistant":
            parts.append(f"assistant\n{no_thinking}" + text.lstrip("\n"))
        elif role in ("system", "developer") and number == 0:
            parts.append("system\n" + text.replace(SYSTEM_OVERRIDE, "").rstrip())
        else:
            parts.append(f"user\n{text}")
    earlier = "".join(f"<|im_start|>{part}{END_OF_TURN}\n" for part in parts)
    return f"{earlier}<|im_start|>assistant\n{thinking if thinks else no_thinking}"
