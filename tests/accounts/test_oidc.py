"""Single sign-on, against a real provider on loopback."""

import socket
import subprocess
import threading
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from tests.support.installation import eventually, free_port

PROVIDER = Path(__file__).parents[2] / ".tools/oidc/bin/python"
#: Like Authelia, the provider then offers the scope `groups`.
START = """
from oidc_provider_mock import __main__, _storage
_storage.Client.SCOPES_SUPPORTED += ("groups",)
__main__.run()
"""
SETTINGS = """
[oidc]
issuer = "{}"
client_id = "freehold"
client_secret = {{ env = "OIDC_SECRET" }}
groups = {{ family = "members", helpers = "guests" }}
admin_group = "parents"
"""


@pytest.fixture
def provider():
    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    port = free_port()
    command = [PROVIDER, "-c", START, "--port", str(port)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(listening)
            yield f"http://127.0.0.1:{port}", process
        finally:
            process.kill()


def test_the_providers_groups_decide_who_gets_in_and_as_what(install, provider):
    provider, process = provider
    freehold = install(extra=SETTINGS.format(provider))
    freehold.environment["OIDC_SECRET"] = "secret"
    local = freehold.start().user()

    def sign_in(subject, name, groups, *, same_browser=True, meanwhile=lambda: None):
        httpx.put(
            f"{provider}/users/{subject}", json={"preferred_username": name, "groups": groups}
        )
        with httpx.Client() as browser:
            form = browser.get(f"{freehold.url}/api/oidc/start").headers["location"]
            back = httpx.post(form, data={"sub": subject}).headers["location"]
            meanwhile()
            if not same_browser:
                browser.cookies.clear()
            landing = httpx.URL(browser.get(back).headers["location"])
            me = browser.get(f"{freehold.url}/api/me")
            assert me.is_success == ("error" not in landing.params)
            return landing.params.get("error") or me.json()

    with httpx.Client(base_url=f"{freehold.url}/api/oidc") as browser:
        replies = [browser.get("/start")]
        replies += [browser.get("/callback?error=invalid_scope") for _ in range(2)]
    asked, again, given_up = (httpx.URL(reply.headers["location"]).params for reply in replies)
    assert (asked["scope"], again["scope"]) == (f"{again['scope']} groups", "openid profile email")
    assert "invalid_scope" in given_up["error"]

    first = sign_in("1", "one", ["family", "parents", "unrelated"])
    assert (first["name"], first["groups"], first["admin"]) == ("one", ["members"], True)
    later = sign_in("1", "renamed", ["helpers"])
    assert (later["id"], later["groups"], later["admin"]) == (first["id"], ["guests"], False)
    assert "none of the groups" in sign_in("2", "two", ["unrelated"])
    assert "already an account" in sign_in("3", local.name, ["family"])
    assert "state" in sign_in("1", "one", ["family"], same_browser=False)

    with ExitStack() as stack:

        def drop_connections():
            process.kill()
            process.wait()
            broken = stack.enter_context(
                socket.create_server(("127.0.0.1", httpx.URL(provider).port))
            )
            threading.Thread(target=lambda: broken.accept()[0].close(), daemon=True).start()

        assert "Signing in with" in sign_in("1", "one", ["family"], meanwhile=drop_connections)


def test_a_provider_that_drops_the_connection_is_named_on_the_sign_in_page(install):
    with socket.create_server(("127.0.0.1", 0)) as provider:
        freehold = install(extra=SETTINGS.format(f"http://127.0.0.1:{provider.getsockname()[1]}"))
        freehold.environment["OIDC_SECRET"] = "secret"
        threading.Thread(target=lambda: provider.accept()[0].close(), daemon=True).start()
        landing = httpx.get(f"{freehold.start().url}/api/oidc/start").headers["location"]
    assert "Signing in with" in httpx.URL(landing).params["error"]
