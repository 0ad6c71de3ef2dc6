"""Set up a throwaway home that uses one of the real home's models, and its search models."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from freehold.cli.client import Client
from freehold.cli.installation import Installation
from freehold.cli.qualify.scratch import Scratch, open_scratch
from freehold.errors import FreeholdError
from freehold.home import resolve_path
from freehold.ledger.events import Json
from freehold.models.local.artifacts import artifacts_of
from freehold.settings.models import ModelSettings, Offer
from freehold.settings.stores import SearchService
from freehold.settings.values import MEMBERS


@asynccontextmanager
async def scratch_with_model(
    installation: Installation, client: Client, name: str
) -> AsyncIterator[Scratch]:
    builder, path = _ScratchSettings(installation), f"/api/models/{quote(name, safe='')}"
    async with AsyncExitStack() as stack:
        if name in installation.settings.profiles:
            settings = builder.profile(name)
            with suppress(FreeholdError):  # Memory may not hold the weights twice.
                await client.call("POST", f"{path}/stop")
        elif (described := await client.call("GET", path))["location"] == "local":
            settings = builder.local_endpoint(name, await builder.endpoint(name))
        else:
            request = {"name": "model qualify", "scopes": ["openai"], "expires_in_days": 1}
            key = await client.call("POST", "/api/keys", request)
            stack.push_async_callback(client.call, "DELETE", f"/api/keys/{key['id']}")
            settings = builder.relay(
                name, await builder.endpoint(name), key["key"], described["window"]
            )
        scratch = open_scratch(builder.common() | settings, builder.links(), builder.environment)
        yield await stack.enter_async_context(scratch)


class _ScratchSettings:
    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self._home, self._settings = installation.home, installation.settings
        #: Keys go to the other server in its environment, and are not written to its home.
        self.environment: dict[str, str] = {}

    def links(self) -> dict[str, Path]:
        paths = self._home.glob("models/*")
        return {f"models/{path.name}": path for path in paths if path.suffix != ".log"}

    def common(self) -> Json:
        return {
            "embeddings": self._table(self._settings.embeddings),
            "rerank": self._table(self._settings.rerank),
            "engine": self._settings.engine.model_dump(exclude_unset=True),
        }

    def profile(self, name: str) -> Json:
        profile = self._settings.profiles[name]
        table: Json = profile.model_dump(exclude_unset=True) | {"groups": [MEMBERS]}
        for key in ("program", "token_map"):
            if table.get(key) and (path := resolve_path(self._home, table[key])).exists():
                table[key] = str(path)
        if not profile.artifact and self._settings.built_in_model:
            table["artifact"] = self._settings.built_in_model
        artifacts = artifacts_of(self._home, self._settings)
        own = {
            one: {"path": str(artifacts[one].path_to_load(self._home))}
            for one in self._settings.artifacts
        }
        return {"profiles": {name: table}, "artifacts": own}

    async def endpoint(self, name: str) -> ModelSettings:
        if name in self._settings.models:
            return self._settings.models[name]
        async with self._installation.model_changes() as changes:
            key = changes.catalogue.listed[name].server.table.api_key
            return changes.catalogue.hosted[name].table.model_copy(update={"api_key": key})

    def local_endpoint(self, name: str, endpoint: ModelSettings) -> Json:
        table = self._table(endpoint) | {"groups": [MEMBERS], "location": "local"}
        return {"models": {name: table}}

    def relay(self, name: str, endpoint: ModelSettings, key: str, window: int | None) -> Json:
        """Return settings that reach a cloud model through the real home, whose caps apply."""
        host = self._installation.host()
        if host is None:
            raise FreeholdError("The connection to Freehold was lost.")
        table = endpoint.model_dump(include={*Offer.model_fields}) | {
            "url": f"{host.address}/v1",
            "model": name,
            "api_key": self._secret(key),
            "location": "local",
            "context": window,
            "size": "large" if endpoint.size == "auto" else endpoint.size,
            "tool_calls": "native",
        }
        return {"models": {name: table}}

    def _table(self, table: ModelSettings | SearchService) -> Json:
        fields = table.model_dump(exclude_unset=True, exclude_none=True)
        if table.api_key:
            with self._installation.vault() as vault:
                fields["api_key"] = self._secret(vault.reveal(table.api_key, "api_key"))
        return fields

    def _secret(self, value: str) -> Json:
        variable = f"FREEHOLD_LENT_KEY_{len(self.environment)}"
        self.environment[variable] = value
        return {"env": variable}
