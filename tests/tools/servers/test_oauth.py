from contextlib import closing

import httpx
import pytest

from tests.support.installation import error_of
from tests.support.model import use
from tests.support.provider import Provider
from tests.support.serving import Serving, over_http


@pytest.fixture
def served():
    with closing(Serving()) as served:
        served.provider = Provider(served.url)
        yield served.start(served.provider.house.streamable_http_app)


def come_back(user):
    """Where the provider sends the browser."""
    return httpx.get(user.act("/api/tool-servers/house/sign-in")["url"]).headers["location"]


def test_each_person_signs_in_and_tokens_are_refreshed_and_never_shown(
    install, model, served, new_database
):
    freehold = install(extra=over_http("house", served), database=new_database()).start()
    provider, script = served.provider, model.script(use("house__whoami"), "Done.")
    people = {name: freehold.user() for name in ("first", "second")}

    def state_of(user):
        (server,) = user.read("/api/tool-servers")["items"]
        return server["state"], server["signed_in"]

    for provider.person, user in people.items():
        user.ask(script)
        assert "needs the user to sign in" in script.results[0]
        assert state_of(user) == ("needs_sign_in", False)
        returned = {"url": come_back(user)}
        assert returned["url"].startswith(f"{freehold.url}/tools/signed-in/")
        assert error_of(freehold.user().post("/api/tool-servers/signed-in", json=returned), 400)
        assert user.post("/api/tool-servers/signed-in", json={"url": come_back(user)}).is_success
        assert state_of(user) == ("ready", True)

    expired = [*provider.access]
    provider.access.clear()
    freehold.crash()
    for name, user in people.items():
        user.ask(script)
        assert script.results[0].startswith("You are Bearer [secret]")
        assert provider.house.calls[-1][2].startswith(f"Bearer {name}-key-")
    assert [freehold.holds(t) for t in (*expired, *provider.access, *provider.refresh)] == [[]] * 6

    assert people["first"].delete("/api/tool-servers/house/sign-in").is_success
    assert [state_of(user)[1] for user in people.values()] == [False, True]


def test_a_cloud_server_cannot_send_freehold_to_a_private_provider(install, served):
    with closing(Serving(Provider(served.url).house.streamable_http_app)) as cloud:
        settings = "[network]\n" + over_http("house", cloud, 'location = "cloud"')
        user = install(extra=settings).start().user()
        assert not user.post("/api/tool-servers/house/sign-in").is_success
    assert not served.provider.clients
