"""Check research, the browser, documents, images and speech."""

import re
from collections.abc import Iterator
from functools import partial

from freehold.accounts import groups
from freehold.errors import FreeholdError
from freehold.labels import Labels
from freehold.media.fees import Payer
from freehold.media.images.orders import ImageRequest
from freehold.monitoring.checks.check import Check, CheckNote, Extra, Trial, noted
from freehold.monitoring.checks.subject import CheckContext

#: An image server may first have to load its model.
_DRAWING = 5


def checks(subject: CheckContext) -> Iterator[Check]:
    services, settings = subject.services, subject.settings

    def granted(name: str, trial: Trial) -> Trial:
        return partial(_if_granted, subject, name, trial)

    remedy = "See that the search engine is up, and check [research]."
    yield Check("research", granted("research", partial(_research, subject)), remedy)
    remedy = "Install Chromium, and see that the sandbox works. See docs/browser.md."
    yield Check("browser", granted("browser", services.browser.check), remedy)
    remedy = "Install LibreOffice, and see that the sandbox works. See docs/documents.md."
    yield Check("documents", granted("documents", services.documents.check), remedy)

    if settings.images.url:
        remedy = "See that the image server is up, and check [images]."
        drawing = Extra("has an image made", granted("images", partial(_image, subject)))
        yield Check("images", granted("images", services.images.check), remedy, drawing, _DRAWING)

    remedy = "Check [speech], and see that its servers are up. See docs/speech.md."
    round_trip = granted("speech", partial(_speech, subject))
    locations = settings.speech.transcription.location, settings.speech.synthesis.location
    if "cloud" in locations:
        paying = Extra("may pay for a sentence", round_trip)
        yield Check("speech", noted("not tried, as it is in the cloud."), remedy, paying)
    else:
        yield Check("speech", round_trip, remedy)


async def _if_granted(subject: CheckContext, name: str, trial: Trial) -> str | None:
    known = await subject.vault.database.read(groups.list_groups)
    if not any(name in group.grants for group in known):
        raise CheckNote("not tried, as no group has this grant.")
    found = await trial()
    if found and (found.startswith("off.") or " will download " in found):
        raise CheckNote(found)
    return found


async def _research(subject: CheckContext) -> str | None:
    if tool := subject.settings.research.tool:
        await _search_tool(subject, tool)
    found = await subject.services.research.check()
    if found and found.endswith(" 0 results"):
        raise FreeholdError(f"{found} for a common word.")
    return found


async def _search_tool(subject: CheckContext, tool: str) -> None:
    server, argument = subject.servers[tool.partition("__")[0]], subject.settings.research.argument
    if not (owner := next(filter(server.is_granted, await subject.accounts()), None)):
        raise CheckNote(f"not tried, as no account has the tool server {server.name} yet.")
    try:
        spec = await server.find(owner, tool, fresh=True)
    except FreeholdError:
        raise CheckNote(
            f"not tried, as {server.name} did not list its tools. See its check."
        ) from None
    if spec is None:
        raise FreeholdError(f"research.tool: there is no tool {tool}.")
    if argument not in spec.parameters:
        raise FreeholdError(f"research.argument: {tool} has no argument {argument}.")
    raise CheckNote(f"{tool} exists. No search was made, as that may cost money.")


async def _image(subject: CheckContext) -> str:
    if not (owner := next((a for a in await subject.accounts() if "images" in a.grants), None)):
        raise CheckNote("not tried, as no account has the grant images yet.")
    studio, order = subject.services.images, ImageRequest("A red apple on a table", Labels())
    await studio.check()
    payer = Payer(owner, subject.settings.cloud)
    made = await studio.make(subject.services.library, payer, order, lambda text, share: None)
    return f"it made a {made.pictures[0].format} image from a prompt"


async def _speech(subject: CheckContext) -> str | None:
    payers = (Payer(account, subject.settings.cloud) for account in await subject.accounts())
    found = await subject.services.speech.check(next(payers, None))
    # A voice of another language garbles the English sentence, so this is no failure.
    if len(quoted := re.findall(r'"(.*?)"', found or "", re.DOTALL)) > 1:
        said, heard = ({*re.findall(r"\w{4,}", text.lower())} for text in quoted[:2])
        if said.isdisjoint(heard):
            raise CheckNote(f"{found}. The two have no word in common.")
    return found
