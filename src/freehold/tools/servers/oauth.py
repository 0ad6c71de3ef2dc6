"""Sign people in to an MCP server with the SDK's OAuth flow, and keep their tokens in the vault."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

import httpx2
import sqlalchemy as sa
from mcp.client import oauth
from pydantic import BaseModel

from freehold.accounts import people
from freehold.accounts.people import Account
from freehold.errors import FreeholdError, Invalid, Unavailable
from freehold.network.egress import Egress
from freehold.services import Services
from freehold.settings.servers import McpSettings
from freehold.tools.servers import web
from freehold.vault import INSTALLATION, Vault

#: The page that a provider sends people back to. It differs by provider, so that one cannot pass
#: for another.
RETURN_PATH = "/tools/signed-in/{issuer_hash}"

_CHALLENGE_SECONDS = 86_400


class SignInRefusal(BaseModel):
    """The latest request for which the server asked a person to sign in."""

    #: The tool that needs the sign-in. None if it is the server as a whole.
    tool: str | None = None
    challenge: oauth.Challenge | None = None


class SignIns:
    def __init__(self, name: str, identity: str, settings: McpSettings, services: Services) -> None:
        self._name, self._url, self._settings = name, settings.url or "", settings
        self._vault, self._egress = services.vault, services.egress
        self._identity, self._challenge = identity, f"challenge:{identity}"

    async def note_refusal(
        self, owner: Account, tool: str | None, challenge: oauth.Challenge | None
    ) -> None:
        """Store the server's challenge, such as more scopes, so that any process can answer it."""
        # Some servers guard only a few tools. Where there is nowhere to sign in, it was a hiccup.
        is_guarded = tool is not None and await self._has_a_provider(owner, challenge)
        refusal = SignInRefusal(tool=tool if is_guarded else None, challenge=challenge)
        vault, text = self._vault, refusal.model_dump_json()
        await vault.database.write(vault.put, owner.id, self._challenge, text, _CHALLENGE_SECONDS)

    async def note_acceptance(self, owner: Account, tool: str | None) -> None:
        """Forget a refusal once the server has taken the same call, or with None, the listing."""
        with suppress(Unavailable):  # The request has been answered, and must not fail for this.
            if (refusal := await self.refusal_of(owner)) and refusal.tool in (None, tool):
                await self._forget_refusal(owner)

    async def refusal_of(self, owner: Account) -> SignInRefusal | None:
        text = await self._vault.database.read(self._vault.get, owner.id, self._challenge)
        return SignInRefusal.model_validate(json.loads(text) or {}) if text else None

    async def _has_a_provider(self, owner: Account, challenge: oauth.Challenge | None) -> bool:
        if challenge and (challenge.resource_metadata_url or challenge.insufficient_scope):
            return True
        try:
            await self.auth(owner).discover()
        except oauth.OAuthError as error:
            return isinstance(error, oauth.OAuthUnavailableError)
        return True

    async def _forget_refusal(self, owner: Account) -> None:
        await self._vault.database.write(self._vault.put, owner.id, self._challenge, None)

    @cached_property
    def _app(self) -> oauth.OAuthApp:
        try:
            return oauth.OAuthApp(
                "Freehold",
                store=_Store(self._vault),
                client_metadata_url=self._settings.oauth.client_metadata_url,
                server_settings={self._url: self._provider()},
                http_client_factory=self._client,
            )
        except ValueError as error:
            raise FreeholdError(f"mcp.{self._name}.oauth: {error}.") from error

    def auth(self, owner: Account) -> oauth.UserAuth:
        # A server may be tried before any account has it, and the SDK refuses an empty id.
        return self._app.auth(self._url, user_id=owner.id or "nobody", account=self._identity)

    async def is_signed_in(self, owner: Account) -> bool:
        with suppress(FreeholdError, oauth.OAuthError):  # Listing its tools reports these.
            authorized = (await self.auth(owner).status()).state == "authorized"
            return authorized and self._settings.oauth.grant == "authorization_code"
        return False

    async def start(self, owner: Account, address: str) -> str:
        """Return the provider's sign-in page. `address` is where the person reaches Freehold."""
        refusal = await self.refusal_of(owner)
        with self._sdk_errors():
            request = await self.auth(owner).start_authorization(
                refusal.challenge if refusal else None,
                session_id=owner.id,
                redirect_uri=address + RETURN_PATH,
            )
        return request.url

    async def finish(self, owner: Account, returned_to: str) -> None:
        with self._sdk_errors():
            await self._app.finish_authorization(returned_to, user_id=owner.id, session_id=owner.id)
        await self._forget_refusal(owner)

    async def sign_out(self, owner: Account) -> None:
        with self._sdk_errors():
            await self.auth(owner).delete_tokens()

    def _provider(self) -> oauth.ServerSettings:
        given, key, client = self._settings.oauth, f"mcp.{self._name}.oauth.client_secret", None
        if given.client_id and given.issuer:
            secret = given.client_secret and self._vault.reveal(given.client_secret, key)
            client = oauth.RegisteredClient(
                issuer=given.issuer, client_id=given.client_id, client_secret=secret
            )
        unattended = given.grant == "client_credentials"
        return oauth.ServerSettings(
            client=client,
            issuer=given.issuer,
            scopes=(given.scopes or []) if unattended else given.scopes,
            grant=oauth.client_credentials if unattended else None,
            allow_insecure_http=self._settings.location == "local",
        )

    def _client(self) -> httpx2.AsyncClient:
        """Return a client for the provider. A cloud server must not point it at a private host."""
        if self._settings.location == "local":
            return web.new_client(web.Bounded())
        chosen = [httpx2.URL(url) for url in (self._url, self._settings.oauth.issuer) if url]
        return web.new_client(_PublicOnly(self._egress, {url.netloc for url in chosen}))

    @contextmanager
    def _sdk_errors(self) -> Iterator[None]:
        try:
            yield
        except oauth.PreRegistrationRequiredError as error:
            raise Invalid(
                f"An admin must register Freehold with {error.issuer}, with the redirect "
                f"address {error.redirect_uri}, and set mcp.{self._name}.oauth.client_id."
            ) from error
        except (oauth.OAuthError, ValueError, RuntimeError) as error:
            kind = Unavailable if isinstance(error, oauth.OAuthUnavailableError) else Invalid
            # Its later sentences are advice for a programmer.
            reason = str(error).partition(". ")[0].rstrip(".")
            raise kind(f"Signing in to {self._name} failed: {reason}.") from error


class _PublicOnly(web.Bounded):
    def __init__(self, egress: Egress, configured: set[bytes]) -> None:
        super().__init__()
        self._egress, self._configured = egress, configured

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if (url := request.url).netloc in self._configured:
            return await super().handle_async_request(request)
        port = url.port or (443 if url.scheme == "https" else 80)
        try:
            address = (await self._egress.resolve(url.host, port))[0]
        except FreeholdError as error:
            raise httpx2.ConnectError(str(error)) from error
        pinned = httpx2.Request(
            request.method,
            url.copy_with(host=address),
            headers=request.headers,
            stream=request.stream,
            extensions={**request.extensions, "sni_hostname": url.host},
        )
        return await super().handle_async_request(pinned)


class _Store:
    def __init__(self, vault: Vault) -> None:
        self._vault = vault

    async def get(self, key: oauth.StoreKey, /) -> str | None:
        return self._learn(key, await self._vault.database.read(self._vault.get, *_vault_key(key)))

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        def swap(tx: sa.Connection) -> bool:
            people.lock(tx, _vault_key(key)[0])
            if same := self._vault.get(tx, *_vault_key(key)) == expected:
                self._vault.put(tx, *_vault_key(key), value, ttl or 0)
            return same

        self._learn(key, value)
        return await self._vault.database.write(swap)

    def _learn(self, key: oauth.StoreKey, value: str | None) -> str | None:
        holds_tokens = value and key.kind in ("tokens", "grant_tokens")
        if holds_tokens and (tokens := oauth.StoredTokens.model_validate_json(value or "").tokens):
            for token in filter(None, (tokens.access_token, tokens.refresh_token)):
                self._vault.learn(_vault_key(key)[0], token)
        return value


def _vault_key(key: oauth.StoreKey) -> tuple[str, str]:
    return key.context.user_id if key.context else INSTALLATION, f"oauth:{key}"
