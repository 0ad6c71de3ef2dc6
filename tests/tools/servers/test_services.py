import os
import re
import time
from datetime import datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse

from freehold.errors import FreeholdError
from freehold.settings import load_settings
from freehold.settings.servers import ServiceSettings
from freehold.tools.integrations.kinds import KINDS
from tests.support import services
from tests.support.installation import eventually
from tests.support.model import call, calls, use
from tests.support.prometheus import Prometheus
from tests.support.services import PASSWORD, advisory, entity, event

pytestmark = pytest.mark.xdist_group("services")

HISTORY = {
    'disk_free_bytes{disk="b"}': [5e11, 1e11, 3e11],
    'disk_free_bytes{disk="ä \\"a\\""}': [7],
    **{f'fan_speed{{fan="{n:02}"}}': [n] for n in range(60)},
}
LINES = [
    (30, {"job": "web", "host": "a"}, "error: second\n  in two lines"),
    (20, {"job": "web", "host": "b"}, "error: third"),
    (40, {"job": "web", "host": "b"}, "error: first"),
    (10, {"job": "web", "host": "a"}, "fine"),
    (7200, {"job": "web", "host": "a"}, "error: old"),
    (10, {"job": "leak"}, "x" * 390 + PASSWORD + "y" * 1000),
]
ENTITIES = [
    entity("light.kitchen", "off", friendly_name="Küche"),
    entity("sensor.door", "9", device_class="battery", unit_of_measurement="%"),
    entity("camera.yard", "idle", access_token="t0k", entity_picture="/x?token=t0k", modes=[1]),
    *(entity(f"switch.s{n:03}", "unavailable") for n in range(120)),
]
SPEAKER = "media_player_entity_id"
ADVISORIES = [
    advisory(
        "GHSA-1",
        "pad",
        "2.0",
        summary="Overflow",
        details="Long\nstory",
        aliases=["CVE-1"],
        database_specific={"severity": "HIGH"},
        references=[{"type": "WEB", "url": "https://advisories.example/1"}],
    ),
    *(advisory(f"PYSEC-{n}", "pad", "1.5", details="No summary") for n in (2, 3)),
    advisory("GHSA-4", "@scope/pad", "3.0", "npm"),
    *(advisory(f"MANY-{n:02}", "sieve", "9") for n in range(30)),
]


@pytest.fixture(scope="module")
def lab(keep, install_for_module, tmp_path_factory):
    now = time.time()
    # The thirtieth and the thirty-first began in the same frame.
    events = [event(f"e{n}", now - 100 - (29 if n == 30 else n)) for n in range(45)]
    events += [event("cat", now - 9e4, "yard", "cat", zones=["lawn"], end_time=None)]
    events += [event("bare", now - 9e5, has_snapshot=False, sub_label="courier")]
    lab = SimpleNamespace(
        metrics=keep(Prometheus(tmp_path_factory.mktemp("prometheus"), HISTORY)),
        logs=keep(services.Loki(LINES, guarded=True)),
        home=keep(services.HomeAssistant(ENTITIES)),
        cameras=keep(services.Frigate(events, guarded=True)),
        inner=keep(services.Frigate(events, guarded=False)),
        osv=keep(services.Osv(ADVISORIES)),
        folder=tmp_path_factory.mktemp("notes"),
    )
    good, bad = '{ env = "GOOD" }', '{ env = "BAD" }'
    reader = f'user = "reader"\npassword = {good}'
    tables = {
        "metrics": ("prometheus", lab.metrics, ""),
        "logs": ("loki", lab.logs, reader + '\nheaders = { X-Scope-OrgID = "home" }'),
        "untenanted": ("loki", lab.logs, reader),
        "home": ("home-assistant", lab.home, f"token = {good}"),
        "stranger": ("home-assistant", lab.home, f"token = {bad}"),
        "cameras": ("frigate", lab.cameras, f'user = "freehold"\npassword = {good}'),
        "locked": ("frigate", lab.cameras, f'user = "freehold"\npassword = {bad}'),
        "inner": ("frigate", lab.inner, ""),
        "osv": ("osv", lab.osv, ""),
    }
    keys = {n: f'kind = "{k}"\nurl = "{at.url}"\n{more}' for n, (k, at, more) in tables.items()}
    for name, path in {"notes": lab.folder, "unmounted": "gone", "everything": ".."}.items():
        keys[name] = f'kind = "notes"\npath = "{path}"'
    freehold = install_for_module(
        "".join(f'[services.{n}]\ngroups = ["members"]\n{more}\n' for n, more in keys.items())
    )
    freehold.environment |= {"GOOD": PASSWORD, "BAD": "wrong", "TZ": "UTC"}
    lab.freehold, lab.user = freehold.start(), freehold.user()
    return lab


@pytest.fixture
def results(lab, model):
    """Of calls that must need no approval."""

    def results(*wanted):
        script = model.script(calls(*wanted), "Done.")
        run = lab.user.ask(script)
        assert run["state"] == "done", run
        results.request = script.requests[-1]
        return script.results

    return results


@pytest.fixture
def approved(lab, model):
    """The decision that an outward call waited for, and its result."""

    def approved(tool, /, **arguments):
        script = model.script(use(tool, **arguments), "Done.")
        waiting = lab.user.ask(script)
        assert lab.user.decide(waiting, "approve")["state"] == "done"
        return waiting["pending"][0], script.results[0]

    return approved


@pytest.fixture
def notes(lab, request):
    """Write notes in a folder of the test's own, and give its name."""

    def notes(files):
        for name, content in files.items():
            path = lab.folder / request.node.name / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return request.node.name

    return notes


def timeless(text):
    return re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\+00:00", "TIME", text)


def test_only_the_tools_that_write_are_outward(lab):
    servers = {one["name"]: one for one in lab.user.read("/api/tool-servers")["items"]}
    tools = [
        tool
        for name in ("metrics", "logs", "home", "cameras", "osv", "notes")
        for tool in servers[name]["tools"]
    ]
    outward = {tool["name"] for tool in tools if tool["effect"] != "read"}
    assert outward == {"home__call_service", "notes__append", "notes__create"}
    assert (servers["osv"]["location"], servers["osv"]["data_class"]) == ("cloud", "public")
    assert "is not there" in servers["unmounted"]["problem"]
    assert "holds Freehold's home" in servers["everything"]["problem"]


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ('kind = "graphite"', "kind: Input should be 'prometheus'"),
        ('kind = "loki"', "loki needs url"),
        ('kind = "notes"', "notes needs path"),
        ('kind = "notes"\npath = "a"\nurl = "http://localhost"', "url does not go with notes"),
        ('kind = "loki"\nurl = "http://loki.example"', "location is required"),
        ('kind = "frigate"\nurl = "http://localhost"\nuser = "a"', "user and password together"),
        ('kind = "notes"\npath = "a"\nread_only = ["*"]', "read_only does not go here"),
        ('kind = "osv"\ndata_class = "local-only"', 'cannot be "local-only"'),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, keys, fault):
    (tmp_path / "freehold.toml").write_text(f"[services.one]\n{keys}")
    with pytest.raises(FreeholdError, match=fault):
        load_settings(tmp_path)


def test_every_key_and_tool_is_documented():
    page = (Path(__file__).parents[3] / "docs/services.md").read_text()
    wanted = [f"`{name}`" for name in (*ServiceSettings.model_fields, *KINDS)]
    for action in (action for kind in KINDS.values() for action in kind.actions):
        fields = action.model_fields.items()
        names = ", ".join(name + "?" * (not field.is_required()) for name, field in fields)
        wanted.append(f"`{action.tool}({names})`")
    assert [text for text in wanted if text not in page] == []


def test_an_instant_query_is_sorted_and_holds_no_time(results):
    queries = "disk_free_bytes", "sort(disk_free_bytes)", "nothing", "1 + 1", "fan_speed", "sum("
    one, resorted, none, scalar, many, wrong = results(
        *(call("metrics__query", query=query) for query in queries)
    )
    assert one == 'disk_free_bytes{disk="b"} 300000000000\ndisk_free_bytes{disk="ä \\"a\\""} 7'
    assert (resorted, none, scalar) == (one, "No series.", "2")
    assert '{fan="49"} 49\n[50 of 60 are shown.' in many
    assert re.search(r"refused the request \(HTTP 400\): .*parse error", wrong)


def test_a_range_is_summarised_however_long_it_is(results):
    hour, year, samples, odd = results(
        call("metrics__query_range", query='disk_free_bytes{disk="b"}'),
        call("metrics__query_range", query="vector(1)", hours=24 * 366),
        call("metrics__query", query='disk_free_bytes{disk="b"}[1h]'),
        call("metrics__query_range", query="vector(0) / 0"),
    )
    figures = "first 500000000000, last 300000000000, min 100000000000, max 500000000000"
    assert figures in hour
    assert "mean 1 (241 points)" in year
    assert samples.endswith(f"{figures}, mean 300000000000 (3 points)")
    assert odd.startswith("{} no numbers")


def test_firing_alerts_and_the_names_of_metrics(lab, results):
    eventually(lambda: len(lab.metrics.get("alerts").json()["data"]["alerts"]) == 2)
    alerts, names = results(
        call("metrics__alerts"), call("metrics__find_metrics", search="Bytes disk")
    )
    assert timeless(alerts) == 'Hot{room="attic"} since TIME: Too warm'
    assert names == "disk_free_bytes"


def test_logs_are_merged_newest_first(results):
    errors = '{job="web"} |= "error"'
    found, two, older, none, rate, hosts, unknown = results(
        call("logs__search", query=errors, limit=3),
        call("logs__search", query=errors, limit=2),
        call("logs__search", query=errors, hours=3),
        call("logs__search", query='{job="none"}'),
        call("logs__search", query='rate({job="web"}[5m])'),
        call("logs__labels", name="host"),
        call("logs__labels", name="unknown"),
    )
    assert timeless(found).split("\n") == [
        'From {job="web"}',
        'TIME {host="b"} error: third',
        'TIME {host="a"} error: second in two lines',
        'TIME {host="b"} error: first',
    ]
    assert "two lines\n[The newest 2 are shown." in two
    assert older.endswith("error: old")
    assert (none, hosts, unknown) == ("No lines.", "a\nb", "There are none.")
    assert rate == '{job="web"} first 1, last 3, min 1, max 3, mean 2 (2 points)'


def test_cutting_a_line_leaves_no_part_of_a_secret(results):
    (found,) = results(call("logs__search", query='{job="leak"}'))
    assert found.endswith("x[secret]yy…")


def test_refusals_are_put_in_words(lab, results):
    lab.inner.faults += [
        HTMLResponse("<html>Another program</html>"),
        RedirectResponse("/login"),
        PlainTextResponse("Slow down", 429),
    ]
    told = {
        "(HTTP 400): parse error at line 1": call("logs__search", query="error"),
        "wants valid credentials (HTTP 401): no org id.": call("untenanted__labels"),
        "stranger wants valid credentials": call("stranger__states"),
        "(HTTP 404): Entity not found.": call("home__state", entity="light.none"),
        "(HTTP 401): Login failed.": call("locked__events"),
        "(HTTP 404): Event not found.": call("cameras__snapshot", id="none"),
        "id cannot be empty, or hold . or ..": call("cameras__snapshot", id="../config"),
        "did not answer as frigate does": call("inner__events"),
        "redirects elsewhere": call("inner__events", hours=1),
        "too many requests (HTTP 429): Slow down.": call("inner__events", hours=2),
    }
    for words, result in zip(told, results(*told.values()), strict=True):
        assert words in result


def test_states_are_filtered_and_bounded(results):
    named, battery, gone, none, camera = results(
        call("home__states", search="kuche"),
        call("home__states", search="battery"),
        call("home__states", state="Unavailable"),
        call("home__states", search="battery", state="on"),
        call("home__state", entity="camera.yard"),
    )
    assert named.startswith("light.kitchen (Küche): ")
    assert (battery, none) == ("sensor.door: 9 %", "No entity matches.")
    assert "switch.s099: unavailable\n[100 of 120 are shown." in gone
    assert camera == "camera.yard: idle, since 2026-01-02 03:04:05+00:00\nmodes: [1]"


@pytest.mark.parametrize("response", [False, True])
def test_a_service_runs_once_whether_or_not_it_has_a_response(lab, approved, response):
    lab.home.done.clear()
    light = {"service": "light.turn_on", "entity": "light.kitchen", "data": {"brightness": 9}}
    decision, result = approved("home__call_service", **light, response=response)
    assert decision["destinations"] == ["entity", "service"]
    assert result == "Called light.turn_on.\nChanged:\nlight.kitchen (Küche): on"
    weather = {"service": "weather.get_forecasts", "entity": "weather.home"}
    _, result = approved("home__call_service", **weather, response=response)
    assert result.endswith('Response: {"weather.home": {"high": 21}}')
    assert lab.home.done == [
        ("light.turn_on", {"brightness": 9, "entity_id": "light.kitchen"}),
        ("weather.get_forecasts", {"entity_id": "weather.home"}),
    ]


def test_a_call_has_no_target_that_an_approval_could_not_show(results):
    hidden, everywhere, everything = results(
        call("home__call_service", service="light.turn_on", data={"area_id": "house"}),
        call("home__call_service", service="tts.speak", data={SPEAKER: "ALL"}),
        call("home__call_service", service="light.turn_on", entity="all"),
    )
    assert "area_id cannot be here" in hidden
    assert "cannot be all" in everywhere
    assert "entity: String should match" in everything


@pytest.mark.parametrize(
    ("service", "data", "others"),
    [
        ("climate.set_temperature", {"target_temp_high": 23.5, "target_temp_low": 19}, None),
        ("tts.speak", {"message": "Tea", SPEAKER: "Media_Player.A"}, {SPEAKER: ["media_player.a"]}),
        ("media_player.join", {"group_members": ["a.b", "a.c"]}, {"group_members": ["a.b", "a.c"]}),
        (
            "camera.play_stream",
            {"media_player": "a.tv", "format": "hls"},
            {"media_player": ["a.tv"]},
        ),
        ("scene.apply", {"entities": {"light.a": {"state": "on"}}}, {"entities": ["light.a"]}),
        (
            "notify.phone",
            {"message": "Look", "target": [4912], "data": {"entity_id": "camera.yard"}},
            {"target": ["4912"], "data": ["camera.yard"]},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_service_gets_its_data_and_the_approval_shows_its_targets(
    lab, approved, service, data, others
):
    decision, _ = approved("home__call_service", service=service, data=data)
    assert lab.home.done[-1] == (service, data)
    assert decision["arguments"].get("other_targets") == others
    assert ("other_targets" in decision["destinations"]) == bool(others)


def test_a_standing_approval_pins_every_entity_of_a_call(lab, model):
    user = lab.freehold.user()

    def speak(**data):
        said = use("home__call_service", service="tts.speak", entity="tts.piper", data=data)
        return user.ask(model.script(said, "Done."))

    kitchen = {SPEAKER: "media_player.kitchen"}
    for data in ({}, kitchen):
        waiting = speak(message="Tea", **data)
        assert waiting["state"] == "waiting"
        user.decide(waiting, "approve", standing={"scope": "always"})
    assert speak(message="Supper", **kitchen)["state"] == "done"
    assert speak(message="Tea", **{SPEAKER: "media_player.kitchen, a.cot"})["state"] == "waiting"


def test_a_call_that_fails_or_is_lost_is_not_sent_again(lab, model, approved):
    lab.home.requests.clear()
    _, unknown = approved("home__call_service", service="light.explode")
    assert "refused the request (HTTP 400)" in unknown
    waiting = lab.user.ask(model.script(use("home__call_service", service="light.turn_on")))
    lab.home.faults.append(PlainTextResponse("", 504))
    assert lab.user.decide(waiting, "approve")["pending"][0]["kind"] == "unknown_outcome"
    assert len(lab.home.requests) == 2


def test_paging_through_events_loses_none(results):
    (first,) = results(call("inner__events"))
    (second,) = results(call("inner__events", before=float(re.search(r"= (\S+)\]", first)[1])))
    assert sorted(map(int, re.findall(r"id e(\d+)", f"{first}\n{second}"))) == [*range(45)]
    assert "more" not in second
    cat, none = results(
        call("inner__events", camera="yard", label="cat", zone="lawn", hours=48),
        call("inner__events", label="cat"),
    )
    assert timeless(cat) == "TIME yard: cat, in lawn, still there, score 87%, id cat"
    assert none == "No events."


def test_a_session_is_kept_until_it_ends_and_pictures_reach_the_model(lab, results):
    results(call("cameras__events", label="cat"))
    lab.cameras.sessions.clear()
    _, bare_one = results(call("cameras__snapshot", id="e1"), call("cameras__snapshot", id="bare"))
    assert len(lab.cameras.sessions) == 1
    assert "person (courier), 12 s" in bare_one
    assert "this is its thumbnail" in bare_one
    assert str(results.request).count("data:image/jpeg;base64,") == 2


def test_advisories_are_gathered_from_every_page(results):
    found, none, endless, details, unknown, wrong = results(
        call("osv__query", ecosystem="pypi", name="pad", version="1.0"),
        call("osv__query", ecosystem="PyPI", name="pad", version="2.0"),
        call("osv__query", ecosystem="PyPI", name="sieve"),
        call("osv__details", id="GHSA-1"),
        call("osv__details", id="GHSA-0"),
        call("osv__query", ecosystem="Cheese", name="pad"),
    )
    assert found.split("\n") == [
        "GHSA-1 (HIGH, CVE-1), fixed in 2.0: Overflow",
        "PYSEC-2, fixed in 1.5: No summary",
        "PYSEC-3, fixed in 1.5: No summary",
    ]
    assert none == "No known advisories."
    assert endless.endswith("so this is incomplete.]")
    assert details.split("\n")[1:] == [
        "Affects PyPI pad: introduced 0, fixed 2.0",
        "See https://advisories.example/1",
        "Long story",
    ]
    assert "(HTTP 404): Bug not found." in unknown
    assert "(HTTP 400): Invalid ecosystem." in wrong


def test_a_batch_follows_each_package_to_its_last_page(results):
    def batch(*packages, ecosystem="PyPI"):
        return call("osv__query_batch", ecosystem=ecosystem, packages=packages)

    found, scoped, clean, loose, many = results(
        batch("safe@1", "pad==1.0", "pad 1.7", "pad@1.0"),
        batch("@scope/pad@1.0", ecosystem="npm"),
        batch("safe@1"),
        batch("pad"),
        batch(*(f"p@{n}" for n in range(1001))),
    )
    assert found.split("\n") == [
        "2 of 3 packages have advisories.",
        "pad@1.0: GHSA-1, PYSEC-2, PYSEC-3",
        "pad@1.7: GHSA-1",
    ]
    assert scoped.endswith("@scope/pad@1.0: GHSA-4")
    assert clean == "No known advisories."
    assert "name@version" in loose
    assert "at most 1000" in many


def test_notes_read_alike_however_they_were_saved(lab, results, notes):
    text = "# Café\nThe boiler's valve\n"
    saved = {
        "clean.md": text,
        "windows.MD": "\ufeff" + text.replace("\n", "\r\n"),
        "wide.md": text.encode("utf-16"),
    }
    at = notes(saved | {"long.md": "a" * 12_000 + "end", "photo.png": "", ".trash/old.md": text})
    *read, listed, found, start, rest = results(
        *(call("notes__read", path=f"{at}/{name}") for name in ("clean", "windows.MD", "wide.md")),
        call("notes__list", folder=f"{at}/", offset=1),
        call("notes__search", query="CAFE boiler valve"),
        call("notes__read", path=f"{at}/long"),
        call("notes__read", path=f"{at}/long", offset=12_000),
    )
    assert read[:2] == [text] * 2
    assert "Save it as UTF-8" in read[2]
    assert listed.split("\n") == [f"{at}/{n}" for n in ("long.md", "wide.md", "windows.MD")]
    *lines, caveat = found.split("\n")
    assert lines == [f"{at}/{name}:2: The boiler's valve" for name in ("clean.md", "windows.MD")]
    assert "wide.md" in caveat
    (lab.folder / at / "wide.md").unlink()
    assert start.endswith("offset = 12000]")
    assert rest == "end"


def test_a_note_that_is_too_large_is_owned_up_to(lab, results, notes):
    at = notes({"huge.md": "x" * (2 << 20)})
    read, found = results(call("notes__read", path=f"{at}/huge"), call("notes__search", query="xx"))
    (lab.folder / at / "huge.md").unlink()
    assert "over the limit of 1 MiB" in read
    assert found == f"No note matches.\n[1 could not be read, such as {at}/huge.md]"


def test_todos_are_aged_by_their_line_their_name_or_their_file(lab, results, notes):
    def ago(days):
        return datetime.now().astimezone() - timedelta(days=days)

    jobs = (
        "\ufeff- [ ] paint\r\n- [x] TODO done\r\n```\r\n- [ ] code\r\n```\r\n`TODO` and TODOS\r\n"
    )
    daily = f"{ago(200):%F}.md"
    at = notes(
        {"jobs.md": jobs, daily: f"TODO: call\n  1. [ ] {ago(300):%F} pay", "new.md": "* [ ] new"}
    )
    os.utime(lab.folder / at / "jobs.md", (0, ago(100).timestamp()))
    old, none = results(*(call("notes__todos", days=days, folder=at) for days in (30, 999)))
    found = re.findall(r"/(\S+:\d): .* (\w+) \((\d+) days old\)", old)
    # The server's day and the test's can differ by one.
    assert [(place, word, round(int(age), -1)) for place, word, age in found] == [
        (f"{daily}:2", "pay", 300),
        (f"{daily}:1", "call", 200),
        ("jobs.md:1", "paint", 100),
    ]
    assert none == "No open TODOs."


def test_dead_links_are_found_and_live_ones_are_not(results, notes):
    live = [
        "[[Roof]] [[roof.md|the roof]] [[House/Roof#Slates & tiles]] [[Roof#Top#Gutter|x]]",
        "| [[Roof\\|in a table]] | ![[plan (1).png|300]] [[Lid]] [[Roof#^quote]]",
        "[[#Here]] [[Café]] [c](<House/plan (1).png>)",
        '[a](House/Roof.md#slates--tiles "title") ![b](House/plan%20(1).png)',
        "[d](https://example.org/x.md) [e](mailto:a@example.org) [f](#here) [g](House/) `[[code]]`",
        "~~~\n[[fenced]]\n~~~\n[^1]: footnote\n# Here",
    ]
    dead = {
        "[[Cellar|down]]": "[[Cellar|down]] (no such file)",
        "![[gone.png]]": "[[gone.png]] (no such file)",
        "[[Roof#Chimney]]": "[[Roof#Chimney]] (no such heading)",
        "[[Roof#^other]]": "[[Roof#^other]] (no such heading)",
        "[a](Roof.md)": "Roof.md (no such file)",
        "[a](#there)": "#there (no such heading)",
        "[ref]: House/Wall.md": "House/Wall.md (no such file)",
        "[a](../../beside.md)": "../../beside.md (leads outside the notes)",
    }
    roof = (
        "\ufeff---\naliases: [Lid]\n---\n# Slates & tiles\nGutter\n---\n[up](../index.md) ^quote\n"
    )
    files = {
        "House/Roof.md": roof.replace("\n", "\r\n"),
        "House/plan (1).png": "",
        "Cafe\u0301.md": "",
    }
    at = notes(files | {"index.md": "\n".join([*dead, *live])})
    found, none = results(*(call("notes__dead_links", folder=f) for f in (at, f"{at}/House")))
    assert found.split("\n") == [f"{at}/index.md:{n}: {v}" for n, v in enumerate(dead.values(), 1)]
    assert none == "No dead links."


def test_nothing_leaves_the_folder(lab, results, approved, notes, tmp_path):
    (outside := tmp_path / "diary.md").write_text("unmentionable")
    at = notes({"index.md": "[[diary]]", ".hidden/diary.md": "unmentionable"})
    (lab.folder / at / "diary.md").symlink_to(outside)
    (lab.folder / at / "door").symlink_to(tmp_path)
    paths = [str(outside), os.path.relpath(outside, lab.folder), "a\0b"]
    paths += [f"{at}/{name}" for name in ("diary.md", "door/diary.md", ".hidden/diary.md")]
    *read, found, links = results(
        *(call("notes__read", path=path) for path in paths),
        call("notes__search", query="unmentionable"),
        call("notes__dead_links", folder=at),
    )
    assert [text for text in read if "unmentionable" in text] == []
    assert (found, links) == ("No note matches.", f"{at}/index.md:1: [[diary]] (no such file)")
    approved("notes__append", path=f"{at}/diary.md", text="more")
    approved("notes__create", path=f"{at}/door/new.md", text="more")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "diary.md": "unmentionable"
    }


def test_writing_keeps_what_is_there(lab, approved, notes):
    at = notes({"list.md": "\ufeffone\r\ntwo"})
    decision, _ = approved("notes__append", path=f"{at}/list", text="drei\nfünf")
    assert decision["destinations"] == ["path"]
    assert "File exists" in approved("notes__create", path=f"{at}/list", text="gone")[1]
    assert (
        lab.folder / at / "list.md"
    ).read_bytes() == "\ufeffone\r\ntwo\r\ndrei\r\nfünf\r\n".encode()
    approved("notes__create", path=f"{at}/New/Idea", text="# Idea")
    assert (lab.folder / at / "New/Idea.md").read_text() == "# Idea\n"
