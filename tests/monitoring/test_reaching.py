"""A check that says "works" has reached the thing, and has made it do nothing."""

import getpass
import shutil
from contextlib import closing

from aiohttp import web

from tests.monitoring.test_checks import by_name
from tests.support.model import ScriptedModel
from tests.support.ollama import Ollama
from tests.support.tasks import new_repository
from tests.support.unattended import reachable
from tests.tasks.test_returns import Sshd

SETTINGS = """
[http.gate]
url = "{service.address}/gate"
groups = ["members"]
tools.open = {{ request = "GET /", description = "Open the gate." }}
[services.osv]
kind = "osv"
url = "{service.address}"
groups = ["members"]
[repositories.recipes]
path = "{folder}/recipes"
[returns]
hook = {{ url = "{service.address}/hook", secret = {{ env = "WORD" }} }}
local.command = ["{folder}/notify"]
[returns.remote]
ssh = "{login}@127.0.0.1:{sshd.port}"
identity = "{sshd.folder}/sender"
known_hosts = "{sshd.folder}/known"
[oidc]
issuer = "{service.address}"
client_id = "freehold"
client_secret = {{ env = "WORD" }}
groups = {{}}
[outputs.mail]
service = "apprise"
address = {{ env = "MAIL" }}
groups = ["members"]
[models.relayed]
url = "{service.url}"
"""
REACHED = (
    *("tool server gate", "tool server osv", "repository recipes", "return address hook"),
    *("return address remote", "single sign-on", "output mail"),
)
UNTRIED = ("return address local", "model relayed")


def test_what_is_gone_fails_with_a_remedy(install, model, tmp_path):
    new_repository(tmp_path / "recipes")
    (tmp_path / "notify").write_text(f"#!/bin/sh\ntouch {tmp_path}/notified")
    (tmp_path / "notify").chmod(0o755)
    with closing(ScriptedModel()) as service, closing(Sshd(tmp_path)) as sshd:
        Ollama(service).pull("relayed:latest", remote=True)
        service.pages["/.well-known/openid-configuration"] = dict.fromkeys(
            ("authorization_endpoint", "token_endpoint", "jwks_uri"), service.address
        )
        settings = SETTINGS.format(
            service=service, sshd=sshd, folder=tmp_path, login=getpass.getuser()
        )
        freehold = reachable(install(), settings)
        freehold.environment |= {"WORD": "a word", "MAIL": service.address.replace("http", "json")}
        admin, before = freehold.start().user(admin=True), {*tmp_path.iterdir()}
        found = by_name(admin, *REACHED, *UNTRIED)
        statuses = {name: finding["status"] for name, finding in found.items()}
        assert statuses == dict.fromkeys(REACHED, "ok") | dict.fromkeys(UNTRIED, "note"), found
        assert (service.requests, {*tmp_path.iterdir()}) == ([], before)

        service.pages["/gate"] = lambda _: web.Response(status=502)
        (tmp_path / "keys").write_text("")
        found = by_name(admin, "tool server gate", "return address remote")
        assert "HTTP 502" in found["tool server gate"]["detail"]
        assert "Permission denied" in found["return address remote"]["detail"]

    shutil.rmtree(tmp_path / "recipes")
    (tmp_path / "notify").unlink()
    found = by_name(admin, *REACHED, "return address local")
    assert [name for name, f in found.items() if f["status"] != "fail" or not f["remedy"]] == []
    assert len(found) == len(REACHED) + 1


def test_a_rest_server_is_reached_without_calling_a_tool(install, outside):
    tool = 'tools.ring = { request = "GET /", description = "Ring the bell." }'
    freehold = install(extra=f'[http.bell]\nurl = "{outside.url}"\ngroups = ["members"]\n{tool}')
    found = by_name(freehold.start().user(admin=True), "tool server bell")
    assert found["tool server bell"]["status"] == "ok"
    assert (outside.hits, outside.posts) == ({}, [])
