from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.support.installation import error_of, eventually

PASSWORD = "correct horse"


def test_the_first_link_creates_one_admin_and_there_is_no_other_sign_up(install, new_database):
    freehold = install(database=new_database()).start()
    token = eventually(lambda: freehold.output.partition("/welcome#")[2].strip())

    def redeem(name, token=token, password=PASSWORD):
        body = {"token": token, "name": name, "password": password}
        return httpx.post(f"{freehold.url}/api/links/redeem", json=body)

    assert redeem("a", token="guess").status_code == 401
    assert "at least 8" in error_of(redeem("a", password="short"), 400)
    assert "not a valid name" in error_of(redeem("two words"), 400)
    assert freehold.client(token).get("/api/me").status_code == 401
    with ThreadPoolExecutor(4) as pool:
        replies = sorted(pool.map(redeem, "abcd"), key=lambda reply: reply.status_code)
    assert [reply.status_code for reply in replies] == [204, 401, 401, 401]
    assert httpx.get(f"{freehold.url}/api/me", cookies=replies[0].cookies).json()["admin"]
    freehold.crash()
    freehold.stop()
    assert "/welcome" not in freehold.output


def test_an_account_from_the_commands_sets_a_password_signs_in_and_out(freehold):
    link = freehold.run("user", "add", "Cook", "--group", "kitchen", "--group", "garden").stdout
    key = freehold.run("key", "create", "cook").stdout.removesuffix("\n")
    assert freehold.client(key).read("/api/me")["groups"] == ["garden", "kitchen"]
    assert "already an account" in freehold.run("user", "add", "cook", expect=1).stderr
    assert "no account named" in freehold.run("key", "create", "nobody", expect=1).stderr

    with httpx.Client(base_url=f"{freehold.url}/api") as browser:
        for name in ("cook", "nobody", "\0"):
            assert browser.post("/sign-in", json={"name": name, "password": ""}).status_code == 401
        browser.post(
            "/links/redeem", json={"token": link.split("#")[1].strip(), "password": PASSWORD}
        )
        browser.cookies.clear()
        assert (
            browser.post("/sign-in", json={"name": "cook", "password": "wrong"}).status_code == 401
        )
        reply = browser.post("/sign-in", json={"name": " Cook", "password": PASSWORD})
        assert "HttpOnly" in reply.headers["set-cookie"]
        cookie = browser.cookies["freehold"]
        assert browser.get("/me").json()["name"] == "cook"
        assert browser.get("/me", headers={"Authorization": "Bearer wrong"}).status_code == 401
        elsewhere = browser.post("/sign-out", headers={"Origin": "http://127.0.0.1:1"})
        assert "another site" in error_of(elsewhere, 403)

        stored = str(freehold.sql("SELECT * FROM tokens") + freehold.sql("SELECT * FROM accounts"))
        assert not any(secret in stored for secret in (key, cookie, PASSWORD))
        browser.post("/sign-out")
        assert browser.get("/me", headers={"Cookie": f"freehold={cookie}"}).status_code == 401
