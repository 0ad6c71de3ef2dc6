import json
import threading
from contextlib import closing

from freehold.accounts import groups
from tests.support.images import Painter
from tests.support.installation import error_of, table
from tests.support.model import Reply, ScriptedModel
from tests.support.unattended import reachable

KEY = Painter.KEY
SETTINGS = """
[models.paid]
url = "{paid}"
location = "cloud"
price = {{ input = 1.0, output = 1.0 }}
max_output = 100
[images]
url = "{painter}/v1"
kind = "openai"
api_key = {{ env = "KEY" }}
[outputs.notes]
service = "vault"
path = "notes"
groups = ["members"]
[monitoring.traces]
url = "{outside}/v1/traces"
"""


def findings(admin, *names, **more):
    with admin.stream("POST", "/api/admin/checks", json={"names": names} | more) as reply:
        assert reply.status_code == 200
        yield from (json.loads(line[6:]) for line in reply.iter_lines() if line[:6] == "data: ")


def by_name(admin, *names, **more):
    return {finding["name"]: finding for finding in findings(admin, *names, **more)}


def test_what_costs_or_bothers_waits_to_be_asked_and_a_hanging_check_holds_up_no_other(
    install, own_model, outside
):
    with closing(ScriptedModel()) as paid, closing(Painter()) as painter:
        settings = SETTINGS.format(paid=paid.url, painter=painter.url, outside=outside.url)
        main = table(own_model, extra='api_key = { env = "KEY" }')
        freehold = reachable(install(), main + settings)
        freehold.environment["KEY"] = KEY
        with freehold.transaction() as tx:
            groups.put(tx, "artists", ["images", "library"])
        admin = freehold.start().user("artists", admin=True)
        costly = ("model paid", "images", "output notes", "download")
        quick = ("sandbox", "store folder", "traces", *costly)
        assert {*quick, "model main"} <= {*admin.read("/api/admin/checks")["items"]}

        own_model.otherwise = Reply("Hello", hold=(hold := threading.Event()))
        coming = findings(admin, "model main", *quick)
        found = {f["name"]: f for _, f in zip(quick, coming, strict=False)}
        assert {n: f["status"] for n, f in found.items()} == dict.fromkeys(quick, "ok") | {
            "model paid": "note"
        }
        hold.set()
        assert [(f["name"], f["status"]) for f in coming] == [("model main", "ok")]
        assert {name for name, finding in found.items() if finding["untried"]} == {*costly}
        assert paid.requests == [*freehold.home.glob("notes/*")] == []
        assert "No image was made" in found["images"]["detail"]

        found = by_name(admin, *costly, thorough=True)
        assert [(f["status"], f["untried"]) for f in found.values()] == [("ok", None)] * 4
        assert len(paid.requests) == len([*freehold.home.glob("notes/*")]) == 1
        assert "made a png image" in found["images"]["detail"]
        assert admin.read("/api/files")["items"] == [*freehold.home.glob("library/*")] == []
        assert freehold.sql("SELECT kind FROM tokens WHERE kind = 'terminal'") == []

    own_model.otherwise = Reply(refusal=(400, {"error": {"message": f"{KEY} is wrong"}}))
    outside.statuses.append(401)
    (freehold.home / "library").rmdir()
    freehold.write("library", "A file, where the folder was.")
    found = by_name(admin, "model main", "traces", "download", "store folder")
    assert [f["status"] for f in found.values() if f["remedy"]] == ["fail"] * 4
    assert " is wrong" in found["model main"]["detail"]
    assert KEY not in json.dumps(found)
    asked = admin.post("/api/admin/checks", json={"names": ["weather"]})
    assert error_of(asked, 404) == "There is no check weather."


def test_the_doctor_gives_up_on_a_check_that_hangs(install, own_model):
    own_model.otherwise = Reply("Hello", hold=threading.Event())
    freehold = install(table(own_model) + "[monitoring]\ncheck_seconds = 0.5")
    report = freehold.run("doctor", expect=1).stdout
    assert "FAIL  model main: It gave no answer in 0.5 seconds" in report
