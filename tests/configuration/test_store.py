"""The stored settings, through the admin's routes."""

import pytest

from freehold.configuration import history
from freehold.configuration.editor import MAX_ENTRIES, OPERATOR, Edit
from freehold.configuration.sections import Key
from freehold.errors import Conflict, Invalid
from tests.support.in_process import InProcess
from tests.support.installation import error_of, table

pytestmark = pytest.mark.xdist_group("stored-settings")

CHANGES = "/api/admin/setting-changes"
FILE = """
[cloud]
day_dollars = 7

[returns.signed]
url = "http://127.0.0.1:9/hooks/in-the-path"
secret = { file = "secret" }
timeout = 5

[returns.program]
command = ["true", "--token=in-an-argument"]
groups = ["members"]
"""


@pytest.fixture(scope="module")
def site(keep, tmp_path_factory, model):
    installation = InProcess(tmp_path_factory.mktemp("stored"), table(model) + FILE)
    installation.write("secret", "whsec_b3RoZXI=")
    return keep(installation).start()


@pytest.fixture(scope="module")
def admin(site):
    return site.user(admin=True)


@pytest.fixture
def hook(admin):
    return {"account": admin.name, "text": "Sum it up.", "secret": {"new_secret": "open-sesame-12"}}


def save(admin, section, value, **more):
    return admin.put(f"/api/admin/settings/{section}", json={"value": value} | more)


def entries(admin, section):
    found = admin.read(f"/api/admin/settings/{section}")["entries"]
    return {entry["name"]: entry for entry in found}


def faults(reply):
    assert reply.status_code == 400, reply.text
    return reply.json()["error"]["fields"]


def roll_back(admin, back=0):
    return admin.post(f"{CHANGES}/{admin.read(CHANGES)['items'][back]['version']}/roll-back")


def everything(site):
    return site.sql("SELECT * FROM setting_changes"), site.sql("SELECT * FROM secrets")


def test_changes_are_recorded_and_rolled_back_one_after_another(admin):
    for count in (1, 2, 3):
        assert save(admin, "subagents", {"count": count}).status_code == 200
    newest, older = admin.read(CHANGES, limit=2)["items"]
    assert (newest["author"], newest["entries"][0]["before"]) == (admin.name, {"count": 2})
    assert (newest["can_roll_back"], older["can_roll_back"]) == (True, False)
    assert error_of(roll_back(admin, 1), 409) == older["why_not"]
    for change in (newest, older):
        assert admin.post(f"{CHANGES}/{change['version']}/roll-back").status_code == 204
    assert entries(admin, "subagents")[""]["value"] == {"count": 1}


def test_bad_input_is_named_in_plain_words_at_its_field_and_changes_nothing(site, admin, hook):
    before = everything(site)
    wrong = {"account": 3, "secret": {"env": "HOME"}, "data_class": "secret", "colour": "red"}
    assert faults(save(admin, "webhooks", wrong, name="bad")) == {
        "account": "This must be text.",
        "text": "This is required.",
        "secret.env": "This can be set only in freehold.toml.",
        "data_class": "This must be 'public', 'private' or 'local-only'.",
        "colour": "This is not a known setting.",
    }
    assert faults(save(admin, "webhooks", hook, name="a b"))["name"].startswith(
        "This can have up to 64 letters, digits and the signs _ . -"
    )
    assert faults(save(admin, "runs", {"per_minute": 1.5, "chase_minutes": [1, 2e6]})) == {
        "per_minute": "This must be a whole number.",
        "chase_minutes.1": "This must be 1,000,000 or less.",
    }
    for field, value in (
        ("outputs", ["nowhere"]),
        ("text", "a\0b"),
        ("secret", {"new_secret": ""}),
    ):
        assert faults(save(admin, "webhooks", hook | {field: value}, name="bad")).keys() == {field}
    assert faults(save(admin, "webhooks", hook, name="a\0b")).keys() == {"name"}
    large = hook | {"text": "x" * 300_000}
    assert "256 KiB" in error_of(save(admin, "webhooks", large, name="bad"), 400)
    assert everything(site) == before


def test_a_stale_form_is_a_conflict_even_if_the_change_comes_during_its_trial(site, admin, hook):
    base = save(admin, "webhooks", hook, name="stale", base=0).json()["entries"][-1]["version"]
    assert "exists already" in error_of(save(admin, "webhooks", hook, name="stale", base=0), 409)
    key, editor, secrets = Key("webhooks", "stale"), site.app.settings_editor, everything(site)[1]
    theirs = entries(admin, "webhooks")["stale"]["value"] | {"text": "Theirs"}

    async def another_admin_saves(draft, keys):
        editor.trials.pop()
        await editor.save({key: Edit(theirs, base)}, OPERATOR)

    editor.trials.append(another_admin_saves)
    assert "meanwhile" in error_of(save(admin, "webhooks", hook, name="stale", base=base), 409)
    assert (entries(admin, "webhooks")["stale"]["value"], everything(site)[1]) == (theirs, secrets)


def test_an_entry_of_the_file_is_locked_and_shows_nothing_that_could_be_secret(admin):
    assert "freehold.toml" in error_of(save(admin, "cloud", {"day_dollars": 9}), 409)
    assert entries(admin, "cloud")[""]["outline"] == {"day_dollars": 7}
    hidden, returns = {"hidden": True}, entries(admin, "returns")
    assert {name: entry["outline"] for name, entry in returns.items() if entry["locked"]} == {
        "signed": {"url": "http://127.0.0.1:9/…", "secret": hidden, "timeout": 5},
        "program": {"command": hidden, "groups": ["members"]},
    }


def test_the_page_cannot_name_roots_or_reach_settings_of_the_machine(site, admin):
    assert "on Freehold's machine" in error_of(save(admin, "roots", ["/"]), 403)
    assert "only in freehold.toml" in error_of(save(admin, "sandbox", {"users": {}}), 404)
    lapsing = site.client(admin.act("/api/keys", name="Brief", expires_in_days=1)["key"])
    assert "an expiry" in error_of(save(lapsing, "memory", {}), 403)
    assert lapsing.put("/api/admin/policy", json={"policies": {}, "base": 0}).status_code == 403


def test_no_edit_puts_another_entry_out_of_force(site, admin):
    editor = site.app.settings_editor
    speech = {"url": "http://127.0.0.1:9", "model": "whisper", "gpu": "card"}
    edits = {Key("speech"): Edit({"transcription": speech}), Key("gpus", "card"): Edit(1)}
    site.call(type(editor)(editor.store).save(edits, OPERATOR))
    refused = admin.delete("/api/admin/settings/gpus", params={"name": "card"})
    assert "would break speech" in error_of(refused, 409)
    with pytest.raises(Conflict, match="would break speech"):
        site.call(editor.save({Key("gpus", "card"): Edit(None)}, OPERATOR))
    assert roll_back(admin).status_code == 204
    assert entries(admin, "gpus") == entries(admin, "speech") == {}


def test_a_secret_is_never_shown_stays_with_its_entry_and_expires_after_it(site, admin, hook):
    save(admin, "webhooks", hook, name="door")
    value = entries(admin, "webhooks")["door"]["value"]
    assert save(admin, "webhooks", value | {"text": "Hm"}, name="door").status_code == 200
    assert faults(save(admin, "webhooks", value, name="other")).keys() == {"secret"}
    assert "open-sesame" not in admin.get(CHANGES).text
    assert site.tables_with("open-sesame") == []

    name = value["secret"]["stored"]
    expiry = "SELECT expires_at IS NOT NULL FROM secrets WHERE name = :name"
    admin.delete("/api/admin/settings/webhooks", params={"name": "door"})
    assert site.sql(expiry, name=name) == [(True,)]
    assert roll_back(admin).status_code == 204
    assert site.sql(expiry, name=name) == [(False,)]
    assert roll_back(admin).status_code == 204
    site.sql("UPDATE secrets SET expires_at = 1 WHERE name = :name", name=name)
    assert "no longer stored" in faults(roll_back(admin))["secret"]


def test_peoples_own_secrets_are_not_sent_to_a_new_address(site, admin):
    def server(port):
        return {"url": f"http://127.0.0.1:{port}", "token": {"personal": "recipes"}, "tools": {}}

    untried = type(site.app.settings_editor)(site.app.settings_store)
    site.call(untried.save({Key("http", "recipes"): Edit(server(9))}, admin.name))
    assert "new name" in faults(save(admin, "http", server(7), name="other"))["token"]
    site.user().put("/api/secrets/recipes", json={"value": "a member's own"}).raise_for_status()
    site.call(untried.save({Key("http", "recipes"): Edit(server(9) | {"timeout": 5})}, admin.name))
    assert "new name" in faults(save(admin, "http", server(7), name="recipes"))["token"]


def test_neither_a_rollback_nor_a_slow_trial_gets_the_secrets_given_for_another(site, admin):
    editor = type(site.app.settings_editor)(site.app.settings_store)

    def put(name, port):
        value = {"url": f"http://127.0.0.1:{port}", "token": {"personal": "mail"}, "tools": {}}
        return editor.save({Key("http", name): Edit(value if port else None)}, admin.name)

    async def another_is_saved(draft, keys):
        editor.trials.pop()
        await put("first", 7)

    editor.trials.append(another_is_saved)
    with pytest.raises(Invalid, match="new name"):
        site.call(put("slow", 9))

    site.call(put("first", None))
    removal = admin.read(CHANGES)["items"][0]["version"]
    site.call(put("second", 9))
    site.user().put("/api/secrets/mail", json={"value": "for the second"}).raise_for_status()
    site.call(put("second", None))
    assert "new name" in faults(admin.post(f"{CHANGES}/{removal}/roll-back"))["token"]
    site.call(editor.roll_back(removal + 2, admin.name))
    assert entries(admin, "http").keys() & {"slow", "first", "second"} == {"second"}


def test_the_form_of_a_mode_claims_no_default_that_only_another_mode_has(admin):
    fields = admin.read("/api/admin/settings/modes")["entry_schema"]["properties"]
    assert [field["default"] for field in fields.values()] == [None] * 3
    assert save(admin, "modes", {"background": True}, name="desktop").status_code == 200
    desktop = admin.read("/api/admin/host")["modes"]["desktop"]
    assert desktop == {"profiles": ["*"], "concurrency": 1, "background": True}


def test_a_change_that_only_spells_out_a_default_is_applied(site, admin):
    assert save(admin, "engine", {"idle_minutes": 30}).status_code == 200
    assert site.app.catalogue.settings.engine.model_fields_set == {"idle_minutes"}


def test_a_section_holds_a_limited_number_of_entries(site, admin):
    many = {Key("gpus", f"card-{number}"): Edit(1) for number in range(MAX_ENTRIES)}
    site.call(site.app.settings_editor.save(many, OPERATOR))
    assert "at most 500" in error_of(save(admin, "gpus", 1, name="more"), 400)
    assert save(admin, "gpus", 2, name="card-7").status_code == 200
    site.call(site.app.settings_editor.save(dict.fromkeys(many, Edit(None)), OPERATOR))


def test_an_erasure_says_that_the_name_stays_in_the_history(site):
    leaver = site.user(admin=True)
    save(leaver, "memory", {"pack_tokens": 7})
    assert "history of the settings" in str(
        leaver.act("/api/me/erase", confirm=leaver.name)["kept"]
    )


def test_old_values_are_forgotten_and_entries_keep_their_order(install, new_database, monkeypatch):
    monkeypatch.setattr(history, "KEPT_CHANGES", 2)
    first, second = Key("gpus", "z"), Key("gpus", "a")
    with install(database=new_database()).transaction() as tx:
        for value, key in enumerate([first, second, *[first] * 5], start=1):
            history.append(tx, {key: value}, OPERATOR)
        assert [*history.entries(tx).items()] == [(first, (7, 7)), (second, (2, 2))]
        assert [change.before[first] for change in history.changes(tx, 7, 9)] == [6, 5]
        kept = {row.value for row in tx.execute(history.table.select())}
        assert kept == {None, "2", "5", "6", "7"}
