import json

from tests.support.installation import error_of, eventually, table
from tests.support.model import use

LABEL = json.dumps({"reason": "It asks for money.", "label": "bill", "confidence": "high"})


def finished(user, script, chat=None):
    run_id = user.say(script, chat)
    return eventually(lambda: (run := user.run(run_id))["state"] in ("done", "failed") and run)


def test_a_specialist_gets_only_its_job_and_material_and_its_answer_is_checked(user, model):
    user.patch("/api/me", json={"guidance": "Call me Captain."})
    user.act("/api/memories", text="The water bill is a secret.")
    specialist = model.script(
        lambda request: LABEL if "was refused" in str(request) else '{"label": 1}'
    )
    consulting = use(
        "consult", specialist="classifier", job=f"{specialist.text} bill or letter?", files=["a"]
    )
    script = model.script(
        use("write_file", path="a", content="Pay for water."), consulting, "A bill."
    )
    run = finished(user, script)

    assert json.loads(script.results[1].splitlines()[1]) == json.loads(LABEL)
    assert "Weigh it" in script.results[1]
    first, second = specialist.requests
    assert "is a required property" in second["messages"][1]["content"]
    assert "tools" not in first
    assert first["response_format"]["json_schema"]["schema"]["required"]
    seen = json.dumps(specialist.requests)
    assert [w for w in ("Pay for water", "Captain", "a secret", script.text) if w in seen] == [
        "Pay for water"
    ]
    assert user.run(run["children"][0])["purpose"] == "specialist"


def test_an_answer_that_never_fits_is_an_error_and_only_a_specialist_can_be_consulted(user, model):
    wrong = model.script("It is a bill.")
    consulting = [
        use("consult", specialist=name, job=wrong.text) for name in ("classifier", "supervisor")
    ]
    finished(user, script := model.script(*consulting, "Done."))
    assert "did not fit the schema" in script.results[0]
    assert "The specialists: " in script.results[1]
    assert "only another agent" in error_of(
        user.post("/api/chats", json={"agent": "classifier"}), 400
    )


def test_a_long_document_is_read_whole_in_parts_by_the_model_set_aside_for_it(
    install, model, own_model
):
    own_model.otherwise = json.dumps({"summary": "Lines.", "points": []})
    reader = table(own_model, "reader", 'capabilities = ["long-documents"]\ncontext = 4096')
    user = install(extra=reader).start().user()
    document = "".join(f"Line {number} is here.\n" for number in range(1200))
    script = model.script(
        use("consult", specialist="summariser", job="Sum up.", text=document), "Done."
    )
    finished(user, script, user.chat(model="main"))
    parts = [
        r["messages"][1]["content"].partition("The material:\n")[2] for r in own_model.requests
    ]
    assert (len(parts) > 2, "".join(parts)) == (True, document)
    assert len(json.loads(script.results[0].splitlines()[1])["parts"]) == len(parts)
