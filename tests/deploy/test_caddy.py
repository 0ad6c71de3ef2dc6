"""Freehold behind a real Caddy, over TLS."""

import json
import random
import re

import httpx
import pytest
from websockets.sync.client import connect

from tests.support.caddy import Caddy
from tests.support.installation import Installation, error_of, eventually, free_port, table
from tests.support.model import Reply, chunk

pytestmark = pytest.mark.xdist_group("caddy")

OWNER = {"name": "owner", "password": "a long password"}
WORDS = ["One", " two", " three"]
ELSEWHERE = {"Origin": "https://elsewhere.example"}


@pytest.fixture(scope="module")
def behind(keep, tmp_path_factory, model):
    port = free_port()
    settings = f'public_url = "https://localhost:{port}"\n{table(model)}'
    freehold = keep(Installation(tmp_path_factory.mktemp("home"), settings)).start()
    freehold.caddy = keep(
        Caddy(tmp_path_factory.mktemp("caddy"), port, f"127.0.0.1:{freehold.port}")
    )
    return freehold


def visitor(caddy, address="127.0.0.1"):
    transport = httpx.HTTPTransport(verify=caddy.trust, local_address=address)
    return httpx.Client(
        base_url=caddy.url, transport=transport, headers={"Origin": caddy.url}, timeout=60
    )


@pytest.fixture(scope="module")
def owner(keep, behind):
    """Signed in with the link that the first start printed."""
    browser = keep(visitor(behind.caddy))
    link = eventually(lambda: re.search(rf"{behind.caddy.url}/welcome#(\S+)", behind.output))
    assert "max-age" in browser.get(link[0]).headers["strict-transport-security"]
    assert browser.post("/api/links/redeem", json=OWNER | {"token": link[1]}).status_code == 204
    return browser


def test_the_cookie_is_for_https_and_for_this_site_alone(behind, owner):
    with visitor(behind.caddy) as browser:
        assert "another site" in error_of(
            browser.post("/api/sign-in", json=OWNER, headers=ELSEWHERE), 403
        )
        cookie = browser.post("/api/sign-in", json=OWNER).headers["set-cookie"]
        assert {"Secure", "HttpOnly", "SameSite=lax"} <= {*cookie.split("; ")}
        assert browser.get("/api/me").json()["name"] == "owner"
        assert "another site" in error_of(browser.post("/api/chats", headers=ELSEWHERE), 403)
        assert browser.post("/api/sign-out").status_code == 204
        assert browser.get("/api/me").status_code == 401
    assert (owner.get("/metrics").status_code, owner.get("/metrics").content) == (404, b"")


def exhaust(client, name, headers):
    """Use up an address's tries. Those past the name's own limit count too, and need no hashing."""
    for number in range(100):
        guess = {"name": name, "password": "guess"}
        assert client.post("/api/sign-in", json=guess, headers=headers(number)).is_client_error
    # The address gets a try back now and then, which the right password would keep.
    eventually(
        lambda: (
            client.post("/api/sign-in", json=guess, headers=headers(100)).is_client_error
            and client.post("/api/sign-in", json=OWNER, headers=headers(101)).status_code == 429
        )
    )


def test_wrong_passwords_hold_up_their_sender_and_not_everyone_behind_the_proxy(behind, owner):
    with visitor(behind.caddy, "127.0.0.2") as one, visitor(behind.caddy, "127.0.0.3") as other:
        exhaust(one, "nobody", lambda number: {"X-Forwarded-For": f"127.0.1.{number}"})
        assert other.post("/api/sign-in", json=OWNER).status_code == 204

    # Loopback has one IPv6 address, so here the test is the proxy.
    with httpx.Client(base_url=behind.url) as proxy:
        exhaust(proxy, "nobody", lambda number: {"X-Forwarded-For": f"2001:db8:0:1::{number}"})
        next_door = {"X-Forwarded-For": "2001:db8:0:2::1"}
        assert proxy.post("/api/sign-in", json=OWNER, headers=next_door).status_code == 204


@pytest.mark.parametrize("route", ["events", "v1"])
def test_each_token_arrives_before_the_model_makes_the_next(behind, owner, model, route):
    seen = []

    def in_step():
        for count, word in enumerate(WORDS, 1):
            yield chunk(content=word)
            while len(seen) < count:
                yield b": waiting\n\n"
        yield from (chunk("stop"), b"data: [DONE]\n\n")

    text = model.script(Reply(raw=in_step(), pace=0.02)).text
    if route == "v1":
        body = {"model": "main", "messages": [{"role": "user", "content": text}], "stream": True}
        stream = owner.stream("POST", "/v1/chat/completions", json=body)
    else:
        chat = owner.post("/api/chats", json={}).json()["id"]
        run = owner.post(f"/api/chats/{chat}/messages", json={"text": text}).json()["run_id"]
        stream = owner.stream("GET", f"/api/runs/{run}/events")
    with stream as reply:
        assert reply.headers["via"].endswith("Caddy")
        for line in reply.iter_lines():
            data = json.loads(line[6:]) if line.startswith("data: {") else {}
            delta = data["choices"][0]["delta"] if data.get("choices") else {}
            if word := delta.get("content") or ("turn" in data and data.get("text")):
                seen.append(word)
    assert seen == WORDS


def test_a_large_file_goes_up_and_comes_back_whole(owner):
    content = random.Random(0).randbytes(40 << 20)
    file = owner.post("/api/files", files={"file": ("large.bin", content)}).json()["id"]
    signed = owner.post(f"/api/files/{file}/signed-url").json()["url"]
    assert signed.startswith(str(owner.base_url))
    assert owner.get(signed).content == content
    assert owner.get(signed, headers={"Range": "bytes=5-9"}).content == content[5:10]


def test_the_terminal_works_from_this_site_alone(behind, owner):
    chat = owner.post("/api/chats", json={}).json()["id"]

    def terminal(origin):
        return connect(
            f"{behind.caddy.url.replace('https', 'wss')}/api/chats/{chat}/terminal",
            ssl=behind.caddy.trust,
            origin=origin,
            additional_headers={"Cookie": f"freehold={owner.cookies['freehold']}"},
            proxy=None,
        )

    with terminal(ELSEWHERE["Origin"]) as socket:
        assert b"another site" in socket.recv(60)
    with terminal(behind.caddy.url) as socket:
        socket.send(b"echo $((6 * 7))@$HOSTNAME\n")
        shown = b""
        while b"42@sandbox" not in shown:
            shown += socket.recv(60)
