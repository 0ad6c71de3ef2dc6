"""The installation that is checked. Its parts are built on demand, so each can fail alone."""

from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from freehold.accounts import people
from freehold.accounts.people import Account
from freehold.agents import roster, rules_of
from freehold.agents.roster import Roster
from freehold.app import App
from freehold.configuration.agents_and_policies import policies_of, roster_of
from freehold.home import operator_folder
from freehold.policy.cedar import Rulebook
from freehold.policy.files import read_files
from freehold.services import Services
from freehold.settings import Settings
from freehold.tools.registry import BUILT_IN
from freehold.tools.servers.load import load_servers
from freehold.tools.servers.server import Server
from freehold.vault import Vault


@dataclass
class CheckContext:
    home: Path
    settings: Settings
    vault: Vault
    #: The URL of a running server of this home, if there is one.
    address: str | None
    #: These two are set if the checks run inside that server, at an admin's request.
    app: App | None = None
    caller: Account | None = None
    #: Whether the settings are a draft, which is kept only if the checks of its changes pass.
    is_trial: bool = False
    _exit_stack: AsyncExitStack = field(default_factory=AsyncExitStack)

    async def __aenter__(self) -> Self:
        if not self.app:
            await self.services.sandbox.probe()
        return self

    async def __aexit__(self, *failure: object) -> None:
        await self._exit_stack.aclose()

    async def accounts(self) -> list[Account]:
        """Return the accounts to try things as: first the caller, then admins, then the rest."""
        everyone = await self.vault.database.read(people.everyone)
        caller = self.caller and self.caller.id
        return sorted(everyone, key=lambda account: (account.id != caller, not account.admin))

    async def first_account(self, fits: Callable[[Account], bool]) -> Account | None:
        return next(filter(fits, await self.accounts()), None)

    def agents(self) -> Roster:
        return roster_of(roster.read_files(operator_folder(self.home)), self.settings, BUILT_IN)

    def rulebook(self, drafts: Iterable[Path] = ()) -> Rulebook:
        files = read_files(self.home, drafts)
        return Rulebook(files, rules_of(self.agents()), policies_of(self.settings))

    @cached_property
    def services(self) -> Services:
        if self.app:
            return self.app
        services = Services(self.home, self.settings, self.vault)
        self._exit_stack.push_async_callback(services.close)
        return services

    @cached_property
    def servers(self) -> dict[str, Server]:
        """Fresh tool servers. A running app's own would remember the tools of one that is down."""
        servers = load_servers(self.services)
        for server in servers.values():
            self._exit_stack.push_async_callback(server.close)
        return servers
