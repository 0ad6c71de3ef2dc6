from tests.support.installation import on_one_database
from tests.support.model import Reply, call, calls


def test_a_bad_call_goes_back_to_the_model_and_is_never_run(freehold, model, user):
    bad = {
        call("delete_everything"): "no tool named 'delete_everything'",
        call("shell"): "command: Field required",
        call("shell", command=["touch", "x"]): "command: Input should be a valid string",
        call("shell", command="touch x", sudo=True): "sudo: unknown key",
        call("shell", command="touch x\0"): "NUL",
        ("shell", '{"command": "touch x"'): "cut short",
        ("shell", '["touch x"]'): "must be an object",
        ("shell", "[" * 5000): "Invalid JSON",
        ("write_file", '{"path": "x", "content": "\\ud800"}'): "Invalid JSON",
    }
    script = model.script(calls(*bad), "Sorry.")
    run = user.ask(script)
    assert run["answer"] == "Sorry."
    for result, cause in zip(script.results, bad.values(), strict=True):
        assert result.startswith("Not run.")
        assert cause in result
    assert user.ledger(run["id"], "call.started") == []
    assert not freehold.workspace(run).exists()
    replayed = script.requests[1]["messages"][2]["tool_calls"]
    assert replayed[5]["function"]["arguments"] == "{}"


@on_one_database
def test_an_agent_can_use_only_its_own_tools(model, user):
    script = model.script(calls(call("write_file", path="x", content="")), "Sorry.")
    user.ask(script, user.chat(agent="brief"))
    assert [tool["function"]["name"] for tool in script.requests[0]["tools"]] == ["shell"]
    assert "no tool named 'write_file'" in script.results[0]


@on_one_database
def test_a_call_at_the_output_limit_is_not_run(model, user):
    script = model.script(
        Reply(calls=[call("shell", command="echo rm")], finish="length"), "Sorry."
    )
    run = user.ask(script)
    assert "output limit" in script.results[0]
    assert user.ledger(run["id"], "call.started") == []


def test_the_ruling_and_the_intent_are_recorded_before_the_result(model, user):
    run = user.ask(model.script(calls(call("write_file", path="./a/../b", content="")), "Done."))
    events = [event for event in user.ledger(run["id"]) if event["type"].startswith("call.")]
    assert [event["type"] for event in events] == ["call.judged", "call.started", "call.finished"]
    judged = events[0]["data"]
    assert (judged["arguments"]["path"], judged["rules"]) == ("b", ["granted"])
    assert len(judged["policy"]) == 64
