import time

import httpx
import pytest

from tests.support.installation import error_of, free_port
from tests.support.model import calls, shell


@pytest.fixture
def admin(freehold):
    return freehold.user(admin=True)


def test_an_invited_person_joins_is_reset_and_is_disabled(freehold, admin, model, outside):
    invited = admin.act("/api/admin/accounts", name=f"guest-of-{admin.name}")
    path = f"/api/admin/accounts/{invited['id']}"
    with httpx.Client(base_url=f"{freehold.url}/api") as browser:

        def redeem(link, password):
            return browser.post(
                "/links/redeem", json={"token": link.split("#")[1], "password": password}
            )

        def sign_in(password):
            return browser.post(
                "/sign-in", json={"name": invited["name"], "password": password}
            ).status_code

        redeem(invited["link"], "first password")
        redeem(admin.act(f"{path}/link")["link"], "second password")
        unused = admin.act(f"{path}/link")["link"]
        change = {"current": "second password", "new": "third password"}
        assert browser.post("/me/password", json=change).status_code == 204
        assert redeem(unused, "fourth password").status_code == 401
        assert [sign_in(f"{n} password") for n in ("first", "second", "third")] == [401, 401, 204]

        user = freehold.client(browser.post("/keys", json={"name": "Laptop"}).json()["key"])
        run = user.ask(model.script(calls(outside.reach("a"))))
        admin.patch(path, json={"disabled": True})
        assert (user.get("/api/me").status_code, browser.get("/me").status_code) == (401, 401)
        assert sign_in("third password") == 401
        admin.patch(path, json={"disabled": False})
        assert user.run(run["id"])["state"] == "cancelled"
        assert browser.get("/me").status_code == 401


def test_a_key_keeps_to_its_scopes_and_can_expire_or_be_revoked(freehold, user):
    made = [
        user.act("/api/keys", name="Narrow", scopes=["openai"]),
        user.act("/api/keys", name="Brief", expires_in_days=0.000001),
        user.act("/api/keys", name="Weekly", expires_in_days=7),
    ]
    narrow, brief, weekly = (freehold.client(key["key"]) for key in made)
    time.sleep(0.1)
    assert [narrow.get(p).status_code for p in ("/v1/models", "/api/chats", "/api/files")] == [
        200,
        403,
        403,
    ]
    assert brief.get("/api/me").status_code == 401
    for limited in (narrow, weekly):
        assert limited.post("/api/keys", json={"name": "Wider"}).status_code == 403
    assert not any(key["key"] in user.get("/api/keys").text for key in made)
    user.delete(f"/api/keys/{made[2]['id']}")
    assert weekly.get("/api/me").status_code == 401


def test_groups_add_grants_and_a_chat_only_account_has_no_shell(freehold, admin, model):
    talk, work = f"talk-{admin.name}", f"work-{admin.name}"
    admin.put(f"/api/admin/groups/{talk}", json={"grants": ["model:main"]})
    admin.put(f"/api/admin/groups/{work}", json={"grants": ["workspace"]})
    offered, results = [], []
    for user in (freehold.user(talk), freehold.user(talk, work)):
        script = model.script(shell("echo ran"), "Done.")
        user.ask(script)
        offered.append({tool["function"]["name"] for tool in script.requests[0]["tools"]})
        results += script.results
        assert user.post("/api/files", files={"file": ("a", b"a")}).status_code == 403
    assert offered[0] == {"ask_user", "history", "plan", "delegate", "collect", "consult"}
    assert ("shell" in offered[1], "library" in offered[1]) == (True, False)
    assert [result.split()[0] for result in results] == ["Denied", "ran"]
    assert freehold.user(work).post("/api/chats").status_code == 403
    assert "no grant" in error_of(
        admin.put(f"/api/admin/groups/{talk}", json={"grants": ["shel"]}), 400
    )


def test_each_person_has_their_own_rate_limit(freehold, admin, user):
    admin.patch(f"/api/admin/accounts/{user.read('/api/me')['id']}", json={"runs_per_minute": 2})
    replies = [
        user.post(f"/api/chats/{user.chat()}/messages", json={"text": "Hi"}) for _ in range(3)
    ]
    assert [reply.status_code for reply in replies] == [200, 200, 429]
    assert 0 < int(replies[2].headers["retry-after"]) <= 30
    assert admin.ask("Hi")["state"] == "done"


def test_wrong_passwords_are_throttled_and_the_last_admin_stays(install):
    freehold = install().start()
    admin = freehold.user(admin=True)
    guess = {"name": admin.name, "password": "guess"}
    assert [admin.post("/api/sign-in", json=guess).status_code for _ in range(11)] == [401] * 10 + [
        429
    ]
    for change in ({"admin": False}, {"disabled": True}):
        reply = admin.patch(f"/api/admin/accounts/{admin.read('/api/me')['id']}", json=change)
        assert "no admin" in error_of(reply, 409)


def test_an_admin_adds_a_model_that_answers_and_it_lasts(install, own_model):
    freehold = install().start()
    admin, path = freehold.user(admin=True), "/api/admin/models"
    dead = admin.post(path, json={"name": "dead", "url": f"http://127.0.0.1:{free_port()}/v1"})
    assert "cannot be reached" in error_of(dead, 400)
    admin.act(path, name="second", url=own_model.url, api_key="its-key", default=True)
    freehold.crash()
    assert freehold.user().ask("Hi")["model"] == "second"
    assert own_model.headers[-1]["Authorization"] == "Bearer its-key"
    assert "its-key" not in admin.get(path).text
    assert [admin.delete(f"{path}/{name}").status_code for name in ("second", "main")] == [204, 404]


def test_an_unknown_host_name_is_refused(user):
    assert "allowed_hosts" in error_of(
        user.get("/api/me", headers={"Host": "rebound.example"}), 400
    )
    assert user.get("/api/me", headers={"Host": "localhost:1"}).status_code == 200


def test_a_limited_key_cannot_obtain_more_than_it_has(freehold, admin):
    key = freehold.client(admin.act("/api/keys", name="Limited", scopes=["admin", "chats"])["key"])
    message = {"text": "Hi", "files": [admin.upload("a", b"a")["id"]]}
    assert key.post(f"/api/chats/{key.chat()}/messages", json=message).status_code == 403
    assert key.post(f"/api/admin/accounts/{admin.read('/api/me')['id']}/link").status_code == 403
    assert key.get("/api/admin/accounts").status_code == 200
