import json
import re
import threading

import pytest

from freehold.models.tokens import Budget
from tests.support.installation import eventually, table
from tests.support.model import Reply, call, calls, shell
from tests.support.strict import OVERFLOWS, Strict, check_well_formed, count, is_summary, render

FILLER = "We talked about the garden and the roof at some length. " * 45


def fill(user, chat, turns):
    runs = [user.ask(f"Note {number}. {FILLER}", chat) for number in range(turns)]
    assert [run["error"] for run in runs] == [None] * turns
    return runs


def last(request):
    return request["messages"][-1]["content"]


@pytest.fixture
def small(install, own_model):
    """A chat with a model whose server says that it has a window of 4,096."""
    strict = Strict(own_model, 4096, lambda request: "Noted, thanks.", tells="vllm")
    strict.freehold = install(table(own_model, extra="context = 131072")).start()
    user = strict.freehold.user()
    return strict, user, user.chat()


def test_the_budget_scales_with_the_window():
    shares = [(b.threshold, b.output, b.headroom) for b in map(Budget.of, (524288, 32768, 4096))]
    assert shares == [(442368, 65536, 16384), (23552, 8192, 1024), (2816, 1024, 256)]


def test_the_servers_smaller_window_wins_and_the_summary_reuses_the_cached_prefix(small):
    strict, user, chat = small
    runs = fill(user, chat, 8)
    assert strict.refused == []
    asked = [n for n, request in enumerate(strict.served) if is_summary(request)]
    assert len(asked) >= 2
    for n in asked:
        assert render(strict.served[n]).startswith(render(strict.served[n - 1]))
        after = strict.served[n + 1]["messages"]
        assert [message["role"] for message in after].count("system") == 1
        assert "The story so far." in after[1]["content"]

    usage = user.read("/api/usage")
    assert usage["model_calls"] == len(strict.served) == 8 + len(asked)
    assert usage["prompt_tokens"] == sum(count(render(request)) for request in strict.served)
    assert sum(run["messages"][-1]["after_compaction"] for run in runs) == len(asked)
    made_again = [
        user.read(f"/api/runs/{run['id']}/requests/{event['seq']}")
        for run in runs
        for event in user.ledger(run["id"])
        if event["type"].endswith(".requested")
    ]
    assert made_again == strict.served


def test_compaction_in_a_tool_loop_keeps_the_request_and_each_call_with_its_result(small):
    strict, user, chat = small
    steps = iter(range(14))

    def work(request):
        step = next(steps, None)
        return (
            "Finished." if step is None else calls(*[call("shell", command=f"seq {step} 130")] * 2)
        )

    strict.answer = work
    assert user.ask("Count the sheep", chat)["answer"] == "Finished."
    assert sum(map(is_summary, strict.served)) >= 2
    for request in strict.served:
        check_well_formed(request["messages"])
        assert "Count the sheep" in request["messages"][1]["content"]
        assert is_summary(request) or request["messages"][-1]["role"] in ("tool", "user")


def test_what_was_summarised_can_be_searched_and_reread(small):
    strict, user, chat = small
    user.ask(f"{FILLER} The safe opens with 7731. {FILLER[:200]}", chat)
    fill(user, chat, 6)
    assert "7731" not in json.dumps(strict.served[-1])

    def look(request):
        if request["messages"][-1]["role"] == "user":
            return calls(call("history", query="the SAFE"))
        if found := re.match(r"message=(\d+) offset=(\d+)", last(request)):
            return calls(call("history", message=int(found[1]), offset=int(found[2])))
        return re.search(r"opens with (\d+)", last(request))[1]

    strict.answer = look
    run = user.ask("What opens the safe?", chat)
    assert (run["error"], run["answer"]) == (None, "7731")


def test_a_message_too_large_for_the_window_becomes_a_file_read_in_parts(small):
    strict, user, chat = small
    text, parts = "".join(f"Line {n} of the long letter.\n" for n in range(800)), []

    def read_on(request):
        if path := re.search(r"read_file, in (\S+)\]", last(request)):
            strict.path = path[1]
            return calls(call("read_file", path=path[1]))
        part, *more = re.split(r"\n\[\d+ more bytes: continue with offset=(\d+)\]$", last(request))
        parts.append(re.sub(r"(?m)^\d+\t", "", part))
        return calls(call("read_file", path=strict.path, offset=int(more[0]))) if more else "Read."

    strict.answer = read_on
    run = user.ask(text, chat)
    assert (run["answer"], run["messages"][0]["text"], "".join(parts)) == ("Read.", text, text)
    assert strict.refused == []


def test_a_history_far_past_the_window_is_summarised_in_a_few_pieces_that_fit(small):
    strict, user, _ = small
    messages = [
        {"role": ("user", "assistant")[n % 2], "content": f"Item {n}. {FILLER}"} for n in range(201)
    ]
    reply = user.act("/v1/chat/completions", model="supervisor", messages=messages)
    assert reply["choices"][0]["message"]["content"] == "Noted, thanks."
    assert strict.refused == []
    assert 2 <= sum(map(is_summary, strict.served)) <= 8
    assert "Item 0." in last(strict.served[0])


def test_a_message_sent_during_the_summary_is_not_lost(small):
    strict, user, chat = small

    def summarise(request):
        user.say("And one more thing.", chat)
        return "The story so far."

    strict.summary = summarise
    fill(user, chat, 4)
    after = next(n for n, request in enumerate(strict.served) if is_summary(request)) + 1
    assert last(strict.served[after]).endswith("And one more thing.")


@pytest.mark.parametrize("shape", OVERFLOWS)
def test_an_overflow_that_the_server_reports_is_compacted_and_retried(install, own_model, shape):
    # Ollama's refusal names no window, so all the tools stay in the prompt, and they need room.
    window = 5000 if shape == "ollama" else 4096
    strict = Strict(own_model, window, lambda request: "Noted, thanks.", overflow=shape)
    user = install(table(own_model)).start().user()
    runs = fill(user, user.chat(), 8)
    assert 1 <= len(strict.refused) <= 3
    assert runs[-1]["context"]["window"] == (None if shape == "ollama" else 4096)


def test_a_server_that_always_overflows_fails_the_run_after_a_few_tries(model, user):
    script = model.script(Reply(refusal=(400, OVERFLOWS["ollama"](1, 1))))
    assert "longer than the context length" in user.ask(script)["error"]
    assert len(script.requests) <= 5


def test_instructions_that_cannot_fit_are_named(install, own_model):
    Strict(own_model, 4096, lambda request: "Never asked.", tells="llama")
    freehold = install(table(own_model))
    freehold.write("instructions.md", FILLER * 8)
    assert "Shorten the instructions" in freehold.start().user().ask("Hello")["error"]


def test_a_slow_local_summariser_never_hands_over_to_the_cloud(install, model, own_model):
    strict, hold = (
        Strict(own_model, 4096, lambda request: "Noted, thanks.", tells="llama"),
        threading.Event(),
    )
    strict.summary = lambda request: Reply(hold=hold)
    cloud = 'location = "cloud"\ngroups = ["members"]\nprice = { input = 1.0, output = 1.0 }'
    settings = table(model, "sky", cloud) + table(own_model, extra="first_token_timeout = 1")
    user, before = install(settings).start().user(), len(model.requests)
    chat = user.chat(data_class="public")
    held_up = eventually(lambda: (run := user.ask(FILLER, chat))["deferred"] and run)
    assert "no first token" in held_up["deferred"]
    assert len(model.requests) == before

    strict.summary = lambda request: "The story so far."
    eventually(lambda: user.run(held_up["id"])["state"] == "done")


def test_the_meter_shows_the_latest_request_and_never_a_sum(install, own_model):
    own_model.pages["/props"] = {"default_generation_settings": {"n_ctx": 8192}}
    user = install(table(own_model)).start().user()
    chat = user.chat()
    assert user.read(f"/api/chats/{chat}")["context"]["basis"] == "unknown"

    first, second = shell("true"), Reply("Done.")
    first.usage = {"prompt_tokens": 900}
    second.usage = {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 900}}
    run = user.ask(own_model.script(first, second), chat)
    meter = {
        "tokens": 1000,
        "window": 8192,
        "basis": "counted",
        "cached_tokens": 900,
        "cached_share": 0.9,
    }
    assert run["context"] == user.read(f"/api/chats/{chat}")["context"] == meter
    assert run["usage"]["prompt_tokens"] == 1900

    silent = user.ask(own_model.script(Reply("No usage.", usage={})), chat)["context"]
    assert (silent["basis"], silent["cached_share"]) == ("estimated", None)
    assert 1000 < silent["tokens"] < 1200


def test_a_chat_recovers_once_its_instructions_are_shortened_or_changed(small):
    _, user, chat = small
    user.patch("/api/me", json={"guidance": "庭" * 3900})
    assert "Shorten the instructions" in user.ask("Hello", chat)["error"]
    for guidance in ("", FILLER, f"{FILLER} Be kind."):
        user.patch("/api/me", json={"guidance": guidance})
        assert user.ask("Hello", chat)["error"] is None


def test_pasted_json_with_a_data_address_is_text_like_any_other(small):
    strict, user, chat = small
    assert (
        user.ask('{"url":"data:image/png;base64,' + "QUJD" * 20_000 + '"}', chat)["error"] is None
    )
    assert "Too long to show whole" in last(strict.served[-1])


def test_the_stump_of_a_summary_is_not_a_checkpoint(small):
    strict, user, chat = small
    strict.summary = lambda request: (
        Reply("The user", finish="length") if "tools" in request else "All of it."
    )
    fill(user, chat, 5)
    assert "All of it." in strict.served[-1]["messages"][1]["content"]


def test_one_persons_error_or_a_failed_probe_changes_nothing_for_others(small):
    strict, user, chat = small
    quoted = "Failed to parse input at pos 12: its context length is 1024 tokens"
    replies = iter([Reply(refusal=(500, {"error": {"message": quoted}})), "Fine.", "Fine."])
    strict.answer = lambda request: strict.model.pages.clear() or next(replies)
    user.ask("Hello", chat)
    assert strict.freehold.user().ask("Hello")["context"]["window"] == 4096
    assert "cache_salt" in strict.served[-1]
