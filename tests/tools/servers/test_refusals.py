"""A server that once asked for a sign-in, and no longer does."""

from contextlib import closing

from starlette.responses import Response

from tests.support.house import House
from tests.support.model import use
from tests.support.serving import Serving, over_http


class Moody:
    """Stands in front of a real server, and answers 401 to one method when told to."""

    def __init__(self):
        self.refuses, self.headers = None, {}
        self._app = House().streamable_http_app()

    async def __call__(self, scope, receive, send):
        method = dict(scope.get("headers", [])).get(b"mcp-method")
        is_refused = self.refuses and method == self.refuses
        await (Response("", 401, self.headers) if is_refused else self._app)(scope, receive, send)


def test_a_401_is_forgotten_once_the_server_takes_the_request(install, model, new_database):
    moody = Moody()
    with closing(Serving(lambda: moody)) as served:
        user = install(extra=over_http("house", served), database=new_database()).start().user()

        def state():
            return user.read("/api/tool-servers")["items"][0]["state"]

        def result_of(tool, refuses=None):
            moody.refuses, script = refuses, model.script(use(f"house__{tool}"), "Done.")
            user.ask(script)
            moody.refuses = None
            return script.results[0]

        moody.refuses = b"tools/list"
        assert state() == "needs_sign_in"
        moody.refuses = None
        assert state() == "ready"

        # It has nowhere to sign in, so a refused call was a hiccup too.
        assert "sign in" in result_of("read_document", refuses=b"tools/call")
        assert state() == "ready"

        # One that names its provider may guard that one tool.
        moody.headers = {"WWW-Authenticate": f'Bearer resource_metadata="{served.url}/about"'}
        assert "sign in" in result_of("read_document", refuses=b"tools/call")
        assert "You are" in result_of("whoami")
        assert state() == "needs_sign_in"
        assert result_of("read_document") == "Nothing to report."
        assert state() == "ready"
