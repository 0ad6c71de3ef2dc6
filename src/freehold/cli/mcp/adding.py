"""The steps of `freehold mcp add`, which asks the operator what the page would ask an admin."""

import getpass
import sys
from dataclasses import dataclass, field
from typing import Any

from freehold.accounts import people
from freehold.cli.client import TERMINAL_ACCOUNT
from freehold.cli.terminal import tell
from freehold.configuration.editor import OPERATOR, SettingsEditor
from freehold.configuration.store import SettingsStore
from freehold.errors import FreeholdError
from freehold.tools.missing import NOBODY
from freehold.tools.servers.paste.adding import Adding, Choices, Offer, require_ready
from freehold.tools.servers.paste.folders import roots_needed


@dataclass
class AddCommand:
    store: SettingsStore
    pasted: dict[str, Any]
    accounts: list[str] | None
    groups: list[str]
    #: None means that the operator is asked, if a server seems to need it.
    network: bool | None
    keeps_folders_read_only: bool
    asks_nothing: bool
    _choices: dict[str, Choices] = field(default_factory=dict)

    @property
    def _can_ask(self) -> bool:
        return sys.stdin.isatty() and not self.asks_nothing

    async def run(self) -> list[str]:
        """Add the servers, and return their names."""
        adding = await self._adding()
        for offer in await adding.describe(self.pasted, {}):
            network: Any = "public" if self.network and offer.command else "none"
            answers = self._answers_for(offer)
            self._choices[offer.id] = Choices(groups=self.groups, network=network, answers=answers)
        offers = await adding.describe(self.pasted, self._choices)
        for offer in offers if self.keeps_folders_read_only else ():
            self._choices[offer.id].writable = {folder.path: False for folder in offer.folders}
        adding.new_roots = self._agreed_roots(offers)
        if self._can_ask:
            await self._confirm(adding)
        offers = await adding.add(self.pasted, self._choices)
        for offer in () if self._can_ask else offers:
            _show(offer)
        for root in adding.new_roots:
            tell(f"The page may now use {root}.")
        who = [*adding.accounts, *(f"the group {group}" for group in self.groups)]
        tell(f"Added for {', '.join(who)}. Change that under Admin > Tool servers.")
        return [offer.name for offer in offers]

    async def _adding(self) -> Adding:
        database = self.store.database
        if self.accounts:
            chosen = [await database.read(people.named, name) for name in self.accounts]
            names = [account.name for account in chosen]
        else:
            everyone = await database.read(people.everyone)
            chosen = [account for account in everyone if account.admin and not account.disabled]
            names = [*dict.fromkeys([*(account.name for account in chosen), TERMINAL_ACCOUNT])]
        tester = chosen[0] if chosen else NOBODY
        return Adding(SettingsEditor(self.store), OPERATOR, tester, names, tell)

    def _answers_for(self, offer: Offer) -> dict[str, str]:
        answers = {}
        for question in offer.questions if self._can_ask else ():
            example = f", in place of {question.placeholder}" if question.placeholder else ""
            tell(f"{offer.name}: {question.label}{example}: ", end="")
            answers[question.id] = getpass.getpass("") if question.secret else sys.stdin.readline()
        return answers

    def _agreed_roots(self, offers: list[Offer]) -> list[str]:
        roots = roots_needed([folder for offer in offers for folder in offer.folders])
        if not roots or self.asks_nothing:
            return roots
        tell(f"This needs {', '.join(roots)}, which the page may not use yet.")
        if not _agrees("Add that to the roots, so that admins on the page can use it too?"):
            raise FreeholdError("Nothing was added. To add those roots too, give --yes.")
        return roots

    async def _confirm(self, adding: Adding) -> None:
        offers = await adding.preview(self.pasted, self._choices)
        failed = [one for one in offers if "" in one.problems and one.folders]
        for offer in failed:
            tell(offer.problems[""])
            _show(offer)
            self._choices[offer.id].writable = {one.path: one.writable for one in offer.folders}
        if failed and _agrees("Try again?"):
            offers = await adding.preview(self.pasted, self._choices)
        require_ready(offers)
        for offer in offers:
            chosen = self._choices[offer.id]
            if self.network is None and offer.network_reason:
                tell(f"{offer.name} may need the internet. {offer.network_reason}")
                chosen.network = offer.network = "public" if _agrees("Allow that?") else "none"
            _show(offer)
            # What was shown becomes the rule, whatever the server says when it is started again.
            chosen.read_only = [tool.name for tool in offer.tools or () if tool.read_only]
            chosen.writable = {folder.path: folder.writable for folder in offer.folders}
        if not _agrees("Add it?" if len(offers) == 1 else "Add them?"):
            raise FreeholdError("Nothing was added.")


def _agrees(question: str) -> bool:
    tell(f"{question} [y/N] ", end="")
    answer = sys.stdin.readline()
    if not sys.stdin.isatty():
        tell("")
    return answer.strip().lower() in ("y", "yes")


def _show(offer: Offer) -> None:
    tools = offer.tools or []
    network = "the internet" if offer.network == "public" else "none"
    if offer.network == "none" and offer.network_reason:
        network += ", though it may need some, which --network gives"
    facts = {
        "Can change": [folder.path for folder in offer.folders if folder.writable],
        "Can read": [folder.path for folder in offer.folders if not folder.writable],
        "Network": [network] if offer.command else [],
        "Secrets": offer.secrets,
        "Runs without asking": [tool.name for tool in tools if tool.read_only],
        "Asks first": [tool.name for tool in tools if not tool.read_only],
    }
    tell(f"{offer.name}: {offer.url or offer.command}")
    for title, values in facts.items():
        if values:
            tell(f"  {title}: {', '.join(values)}")
    for note in offer.notes:
        tell(f"  {note}")
