"""The stream parser: one case for each wire quirk, cut into chunks at random."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freehold.models.apis.openai import OpenAiParser
from freehold.models.apis.refusals import Overflow, TransientError
from tests.support.model import chunk
from tests.support.strict import OVERFLOWS

cuts = st.lists(st.integers(1, 40), min_size=1, max_size=8)


class Heard:
    text = ""

    def add(self, text, reasoning):
        self.text += text


def sliced(whole, sizes):
    parts = []
    while whole:
        size = sizes[len(parts) % len(sizes)]
        parts.append(whole[:size])
        whole = whole[size:]
    return parts


def parse(chunks, sizes=(1,), newline="\n", **options):
    wire = "".join(f": ping\ndata: {json.dumps(c, ensure_ascii=False)}\n\n" for c in chunks)
    heard = Heard()
    parser = OpenAiParser(heard, **options)
    for data in sliced(f"{wire}data: [DONE]".replace("\n", newline).encode(), sizes):
        parser.feed(data)
    reply = parser.finish()
    assert heard.text == reply.text
    return reply


def part(index=0, id=None, name=None, arguments=None):
    return chunk(
        tool_calls=[{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]
    )


TEXTS = {
    "plain": (" Grüße, 日本語 🏠\u2028a < b", {}, "stop", ("", " Grüße, 日本語 🏠\u2028a < b")),
    "inline reasoning": ("<think>Hm <b></think>\n\nYes.", {}, "stop", ("Hm <b>", "Yes.")),
    "stray closing tag": ("\n</think>\n\nYes.", {}, "stop", ("", "Yes.")),
    "quoted tags": ("Use <think> and </think>.", {}, "stop", ("", "Use <think> and </think>.")),
    "almost a tag": ("<thin", {}, "stop", ("", "<thin")),
    "never closed": ("<think>Hm, so </thi", {}, "length", ("Hm, so </thi", "")),
    "opened by the template": (
        "Hm.</think>Yes </think>",
        {"opens_thinking": True},
        "stop",
        ("Hm.", "Yes </think>"),
    ),
    "opened and cut short": ("Hm, so", {"opens_thinking": True}, "length", ("Hm, so", "")),
    "opened, but the server parses": ("Yes.", {"opens_thinking": True}, "stop", ("", "Yes.")),
}


@pytest.mark.parametrize("case", TEXTS)
@settings(max_examples=40)
@given(deltas=cuts, packets=cuts, newline=st.sampled_from(["\n", "\r\n"]))
def test_text_is_the_same_at_any_boundary(case, deltas, packets, newline):
    content, options, finish, expected = TEXTS[case]
    chunks = [*(chunk(content=piece) for piece in sliced(content, deltas)), chunk(finish)]
    reply = parse(chunks, packets, newline, **options)
    assert (reply.reasoning, reply.text) == expected
    assert (reply.truncated, reply.calls) == (finish == "length", [])


def test_mistral_sends_content_as_parts_with_thinking_nested_in_them():
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    answer = {"type": "text", "text": "Yes"}
    reply = parse([chunk(content=[thinking, answer]), chunk(content="."), chunk("stop")])
    assert (reply.reasoning, reply.text) == ("Hm.", "Yes.")


CALLS = {
    "Ollama indexes both calls 0": (
        [part(0, "a", "x", '{"n":1}'), part(0, "b", "x", '{"n":2}')],
        [("a", "x", '{"n":1}'), ("b", "x", '{"n":2}')],
    ),
    "SGLang continues with nulls": (
        [part(0, "a", "x", '{"n"'), part(0, None, None, ":"), part(0, "", "", "1}")],
        [("a", "x", '{"n":1}')],
    ),
    "two calls interleave": (
        [
            part(0, "a", "x", "{"),
            part(1, "b", "y", "{"),
            part(0, arguments="}"),
            part(1, arguments="}"),
        ],
        [("a", "x", "{}"), ("b", "y", "{}")],
    ),
    "the id is repeated": ([part(0, "a", "x", "{"), part(0, "a", "x", "}")], [("a", "x", "{}")]),
    "the arguments are empty": ([part(0, "a", "x", "")], [("a", "x", "{}")]),
}


@pytest.mark.parametrize("case", CALLS)
@settings(max_examples=20)
@given(packets=cuts)
def test_calls_are_the_same_at_any_boundary(case, packets):
    chunks, expected = CALLS[case]
    reply = parse([*chunks, chunk("tool_calls")], packets)
    assert [(call.id, call.name, call.arguments) for call in reply.calls] == expected


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_reasoning_comes_under_either_name(field):
    reply = parse([chunk(**{field: "Hm."}), chunk("length", content="Yes")], opens_thinking=True)
    assert (reply.reasoning, reply.text) == ("Hm.", "Yes")


@pytest.mark.parametrize(
    "extra",
    [
        {"usage": {"prompt_tokens_details": {"cached_tokens": 7}}},
        {"timings": {"cache_n": 7}, "usage": {}},
    ],
)
def test_usage_comes_last_with_no_choices(extra):
    usage = {"choices": []} | extra | {"usage": extra["usage"] | {"prompt_tokens": 9}}
    reply = parse([chunk("stop", content="Yes"), usage])
    assert (reply.prompt_tokens, reply.cached_tokens) == (9, 7)


@pytest.mark.parametrize("shape", OVERFLOWS)
def test_an_overflow_in_mid_stream_is_known_for_one(shape):
    with pytest.raises(Overflow) as raised:
        parse([OVERFLOWS[shape](5000, 4096)])
    assert raised.value.window == (None if shape == "ollama" else 4096)


def test_a_stream_of_empty_chunks_with_no_finish_has_failed():
    with pytest.raises(TransientError):
        parse([chunk(content="Half"), chunk(content=""), {"choices": []}])
