"""An MCP server that is also its own OAuth provider. It signs in whoever `person` names."""

import secrets
import time

from mcp.server.auth import provider
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthToken

from tests.support.house import House


class Provider:
    def __init__(self, url):
        self.person = "someone"
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.house = House(
            auth_server_provider=self,
            auth=AuthSettings(
                issuer_url=url,
                resource_server_url=f"{url}/mcp",
                validate_token_resource=False,
                client_registration_options=ClientRegistrationOptions(enabled=True),
                revocation_options=RevocationOptions(enabled=True),
            ),
        )

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, asked):
        code = secrets.token_hex(16)
        self.codes[code] = provider.AuthorizationCode(
            **asked.model_dump(exclude={"state", "scopes"}),
            code=code,
            scopes=[],
            expires_at=time.time() + 600,
            client_id=client.client_id,
            subject=self.person,
        )
        return provider.construct_redirect_uri(
            str(asked.redirect_uri), code=code, state=asked.state
        )

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, code):
        return self._issue(client, code.subject)

    async def load_refresh_token(self, client, token):
        return self.refresh.pop(token, None)

    async def exchange_refresh_token(self, client, token, scopes):
        return self._issue(client, token.subject)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.pop(token.token, None)

    def _issue(self, client, person):
        access, refresh = (f"{person}-{kind}-{secrets.token_hex(8)}" for kind in ("key", "spare"))
        held = {"client_id": client.client_id, "scopes": [], "subject": person}
        self.access[access] = provider.AccessToken(token=access, **held)
        self.refresh[refresh] = provider.RefreshToken(token=refresh, **held)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)
