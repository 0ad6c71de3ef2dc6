"""The stored settings, through the admin's routes."""

import pytest

from tests.support.installation import error_of

HOOK = {"account": "ann", "text": "Sum it up.", "secret": {"new_secret": "open-sesame-1234"}}
CHANGES = "/api/admin/setting-changes"


@pytest.fixture
def admin(install):
    return install(extra="[cloud]\nday_dollars = 7").start().user(admin=True)


def save(admin, section, value, **more):
    return admin.put(f"/api/admin/settings/{section}", json={"value": value} | more)


def entries(admin, section):
    return admin.read(f"/api/admin/settings/{section}")["entries"]


def test_a_change_is_recorded_outlasts_a_restart_and_can_be_rolled_back(install, new_database):
    freehold = install(database=new_database()).start()
    admin = freehold.user(admin=True)
    for depth in (1, 3):
        assert save(admin, "subagents", {"depth": depth}).status_code == 200
    freehold.crash()
    newest, oldest = admin.read(CHANGES)["items"]
    assert (newest["author"], newest["entries"][0]["before"]) == (admin.name, {"depth": 1})
    assert "changed meanwhile" in error_of(admin.post(f"{CHANGES}/1/roll-back"), 409)
    assert (newest["can_roll_back"], oldest["can_roll_back"]) == (True, False)
    assert admin.post(f"{CHANGES}/2/roll-back").status_code == 204
    assert entries(admin, "subagents")[0]["value"] == {"depth": 1}


def test_bad_input_is_named_at_its_field_and_changes_nothing(admin):
    reply = save(admin, "webhooks", {"account": 3, "secret": {"env": "HOME"}}, name="door")
    assert reply.json()["error"]["fields"].keys() == {"account", "text", "secret.env"}
    assert "name" in save(admin, "webhooks", HOOK, name="a b").json()["error"]["fields"]
    assert "must be one of" in error_of(
        save(admin, "webhooks", HOOK | {"outputs": ["nowhere"]}, name="door"), 400
    )
    assert admin.read(CHANGES)["items"] == []


def test_a_stale_form_and_an_entry_of_the_file_are_conflicts(admin):
    assert save(admin, "subagents", {"depth": 1}, base=0).status_code == 200
    assert "exists already" in error_of(save(admin, "subagents", {"depth": 3}, base=0), 409)
    assert save(admin, "subagents", {"depth": 3}, base=1).status_code == 200
    assert "changed meanwhile" in error_of(save(admin, "subagents", {"depth": 4}, base=1), 409)
    assert entries(admin, "cloud")[0]["locked"]
    assert "freehold.toml" in error_of(save(admin, "cloud", {"day_dollars": 9}), 409)


def test_the_page_cannot_name_roots_or_reach_settings_of_the_machine(admin):
    assert "on Freehold's machine" in error_of(save(admin, "roots", ["/"]), 403)
    assert "only in freehold.toml" in error_of(save(admin, "sandbox", {"users": {}}), 404)


def test_a_secret_is_never_shown_and_stays_with_its_entry(install):
    freehold = install().start()
    admin = freehold.user(admin=True)
    hook = HOOK | {"account": admin.name}
    [entry] = save(admin, "webhooks", hook, name="door").json()["entries"]
    assert save(admin, "webhooks", entry["value"] | {"text": "Hm"}, name="door").status_code == 200
    refused = save(admin, "webhooks", entry["value"], name="other")
    assert refused.json()["error"]["fields"].keys() == {"secret"}
    assert "open-sesame" not in admin.get(CHANGES).text
    assert freehold.holds("open-sesame") == []


def test_an_entry_that_an_edit_of_the_file_breaks_is_left_out(install, model):
    priced = 'location = "cloud"\nprice = { input = 1, output = 1 }'
    freehold = install(extra=priced).start()
    admin = freehold.user(admin=True)
    assert save(admin, "cloud", {"escalate_to": ["main"]}).status_code == 200
    freehold.configure(f'[models.other]\nurl = "{model.url}"')
    freehold.crash()
    assert "main must be one of" in entries(admin, "cloud")[0]["problem"]
    assert admin.ask("Hello")["state"] == "done"
