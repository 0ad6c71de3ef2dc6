"""Make and try the changes to the settings that concern models."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from pydantic import JsonValue

from freehold.configuration.editor import Edit, SettingsEditor
from freehold.configuration.sections import Key
from freehold.errors import Conflict, Invalid, ModelError, NotFound
from freehold.home import MIRROR
from freehold.models.catalogue import Catalogue
from freehold.models.default import CHOSEN_MODEL, choosing, chosen_in, require_usable_as_default
from freehold.models.hosted import Hosted
from freehold.models.servers.discovery import find_servers, has_model_settings
from freehold.models.servers.server import ModelServer
from freehold.settings import Settings
from freehold.settings.model_servers import prefix_of
from freehold.settings.page import real_path

#: The author of the changes that Freehold makes by itself. No account has this name.
FIRST_START = "(first start)"

#: A change of these fields decides whether a server can be reached.
_CONNECTION = {"url", "api", "api_key", "model", "location"}
_FOUND = {"url", "location", "groups"}
_LIST_SECONDS = 10


@dataclass
class ModelChanges:
    catalogue: Catalogue
    editor: SettingsEditor

    async def make_default(self, name: str, author: str) -> None:
        await self._require_usable_as_default(name)
        await self.editor.save(choosing(self.catalogue.settings, name), author)

    async def settle_default(self, author: str) -> None:
        """Record a default that is a server's model, so that a newer model there is not taken."""
        catalogue, settings = self.catalogue, self.catalogue.settings
        await catalogue.refresh(seconds=_LIST_SECONDS)
        if chosen_in(settings) or settings.default_model:
            return
        # LiteLLM's list does not say which of its models it passes on to a cloud.
        await catalogue.locate(
            [one for one in catalogue.models.values() if one.server], _LIST_SECONDS
        )
        if (name := catalogue.default_for(None)) and name in catalogue.listed:
            await self.editor.save(choosing(settings, name), author)

    def adjusting(self, name: str, changes: dict[str, JsonValue]) -> dict[Key, Edit]:
        """Return the edit that sets these fields of a model's adjustment. None unsets one."""
        entry = self.editor.store.entries.get(key := Key("adjustments", name))
        kept = entry.value if entry and isinstance(entry.value, dict) else {}
        value: JsonValue = {
            field: one for field, one in (kept | changes).items() if one is not None
        }
        return {key: Edit(value or None)} if value or kept else {}

    async def remove(self, entry: Key, names: Iterable[str], author: str, *also: Key) -> None:
        """Remove an entry, and with it what was set for the models that it gave."""
        settings, names = self.catalogue.settings, {*names}
        keys = [Key("adjustments", name) for name in settings.adjustments if name in names]
        if chosen_in(settings) in names:
            keys.append(CHOSEN_MODEL)
        keys = [key for key in (*keys, *also) if key not in self.editor.store.locked]
        await self.editor.save(dict.fromkeys([entry, *keys], Edit(None)), author)

    async def adopt_running_servers(self) -> list[ModelServer]:
        """In a home with no model settings, add the servers that are running, and return them."""
        store = self.editor.store
        # What a further machine found on its own loopback would be stored for all machines.
        has_joined = (store.home / MIRROR).exists()
        if has_joined or has_model_settings(store) or not (found := await find_servers()):
            return []
        edits = {
            Key("model_servers", name): Edit(table.model_dump(include=_FOUND), 0)
            for name, table in found.items()
        }
        # Another process may have been quicker, or a server may have stopped meanwhile.
        with suppress(Conflict, Invalid):
            await self.editor.save(edits, FIRST_START)
            await self.settle_default(FIRST_START)
        return [*self.catalogue.servers.values()]

    async def try_entries(self, draft: Settings, keys: list[Key]) -> None:
        """Raise unless these entries of the settings would work."""
        now, tried = self.catalogue.settings, dict[str, Hosted]()
        for section, name in keys:
            is_new_agent = section == "agents" and name in draft.agents and name not in now.agents
            if is_new_agent and name in self.catalogue.listed:
                # The model would be renamed, and lost to the chats and programs that name it.
                raise Invalid.at("name", f"{name} already names a model.")
            if section in ("cloud", "programs"):
                self._require_offered(draft, Key(section, name))
            if section not in ("models", "profiles", "model_servers", "artifacts"):
                continue
            if not (table := getattr(draft, section).get(name)):
                continue
            old = getattr(now, section).get(name)
            if section in ("models", "profiles") and self.catalogue.is_reserved(name):
                raise Invalid.at("name", f"{name} already names an agent.")
            if section == "artifacts" and table.path and not real_path(table.path).exists():
                raise Invalid.at("path", "There is no such file or folder on Freehold's machine.")
            if old and old.model_dump(include=_CONNECTION) == table.model_dump(include=_CONNECTION):
                continue  # Its groups can be changed while its server is down.
            if section == "model_servers":
                _require_distinct(name, draft)
                await self.catalogue.new_server(name, table).list_now()
            elif section == "models":
                tried[name] = self.catalogue.new_hosted(name, table)
                await tried[name].locate(None)
        if CHOSEN_MODEL in keys and (chosen := chosen_in(draft)):
            if hosted := tried.get(chosen):
                require_usable_as_default(chosen, hosted.model.location, hosted.model.offer)
            else:
                await self._require_usable_as_default(chosen)
        for hosted in tried.values():
            await _require_reply(hosted)

    def _require_offered(self, draft: Settings, key: Key) -> None:
        """Raise if an entry newly names a model that its cloud server does not offer."""
        now = self.catalogue.settings
        for name, field in _cloud_models_in(draft, key).items():
            server = draft.cloud_server_of(name)
            is_listed = server and server == now.cloud_server_of(name)
            if is_listed and name not in _cloud_models_in(now, key):
                try:
                    self.catalogue.cloud_model(name)
                except NotFound as error:
                    raise Invalid.at(field, str(error)) from None

    async def _require_usable_as_default(self, name: str) -> None:
        await self.catalogue.locate(filter(None, [self.catalogue.models.get(name)]))
        if model := self.catalogue.models.get(name):
            require_usable_as_default(name, model.location, model.offer)


def _cloud_models_in(settings: Settings, key: Key) -> dict[str, str]:
    """Return the cloud models that an entry names, each with its field."""
    if key.section == "cloud":
        return dict.fromkeys(settings.cloud.escalate_to, "escalate_to")
    return {program.model: "model"} if (program := settings.programs.get(key.name)) else {}


async def _require_reply(hosted: Hosted) -> None:
    try:
        await (await hosted.endpoint.connect()).ping()
    except ModelError as error:
        is_about_key = any(f"answered {status}" in str(error) for status in (401, 403))
        raise Invalid.at("api_key" if is_about_key else "url", str(error)) from error


def _require_distinct(name: str, draft: Settings) -> None:
    """Models' names can hold their server's, so two servers' names must not read the same there."""
    if prefix_of(name) == "/":
        raise Invalid.at("name", "A name needs a letter or a digit.")
    for other in draft.model_servers:
        if other != name and prefix_of(other) == prefix_of(name):
            raise Invalid.at("name", f"There is a server called {other} already.")
