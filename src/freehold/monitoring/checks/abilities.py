"""Check research, the browser, documents, images and speech."""

import asyncio
import re
from collections.abc import Iterator
from functools import partial

from freehold.accounts import groups
from freehold.configuration.sections import Key
from freehold.distribution import install_command
from freehold.errors import FreeholdError
from freehold.labels import Labels
from freehold.media.fees import Payer
from freehold.media.images.orders import ImageRequest
from freehold.media.images.workflows import Workflow
from freehold.models.location import ServiceAccess
from freehold.monitoring.checks.check import Check, CheckNote, Probe, ThoroughProbe, always_raising
from freehold.monitoring.checks.context import CheckContext
from freehold.settings.images import PastedWorkflow

SECTIONS = ("research", "images", "speech")

#: An image server may first have to load its model.
_IMAGE_TIMEOUT_FACTOR = 5


def checks(context: CheckContext) -> Iterator[Check]:
    if context.is_trial:
        yield from _trials(context)
        return
    services, settings = context.services, context.settings

    def granted(name: str, probe: Probe) -> Probe:
        return partial(_if_granted, context, name, probe)

    remedy = "See that the search engine is up, and check [research]."
    yield Check("research", granted("research", partial(_research, context)), remedy)
    remedy = "Install Chromium, and see that the sandbox works. See docs/browser.md."
    yield Check("browser", granted("browser", services.browser.check), remedy)
    command = install_command("libreoffice", "fonts", "fontconfig", "graphviz")
    remedy = f"Install its programs ({command}), and see that the sandbox works."
    yield Check("documents", granted("documents", services.documents.check), remedy)

    if settings.images.url:
        remedy = "See that the image server is up, and check [images]."
        drawing = ThoroughProbe("has an image made", granted("images", partial(_image, context)))
        probe = granted("images", services.images.check)
        yield Check("images", probe, remedy, drawing, _IMAGE_TIMEOUT_FACTOR)

    remedy = "Check [speech], and see that its servers are up. See docs/speech.md."
    round_trip = granted("speech", partial(_speech, context))
    locations = settings.speech.transcription.location, settings.speech.synthesis.location
    if "cloud" in locations:
        paying = ThoroughProbe("may pay for a sentence", round_trip)
        skipped = always_raising(CheckNote("not tried, as it is in the cloud."))
        yield Check("speech", skipped, remedy, paying)
    else:
        yield Check("speech", round_trip, remedy)


def _trials(context: CheckContext) -> Iterator[Check]:
    """These need no grant, fetch no model, and pay for nothing."""
    settings = context.settings

    def trial(section: str, field: str, probe: Probe, secret: str = "") -> Check:
        return Check(section, probe, "", entry=Key(section), field=field, secret_field=secret)

    if settings.research.searxng or settings.research.tool:
        field = "tool" if settings.research.tool else "searxng"
        yield trial("research", field, partial(_research, context))
    for position, workflow in enumerate(settings.images.pasted_workflows):
        yield trial("images", f"pasted_workflows.{position}.text", partial(_workflow, workflow))
    if settings.images.url:
        images = context.services.images
        yield trial("images", "url", partial(images.check, may_pay=False), "api_key")
    for name, route in (("transcription", "transcriptions"), ("synthesis", "speech")):
        if (service := getattr(settings.speech, name)).url:
            access = ServiceAccess(f"speech.{name}", service, context.vault)
            probe = partial(access.reach, f"/audio/{route}")
            yield trial("speech", f"{name}.url", probe, f"{name}.api_key")


async def _workflow(pasted: PastedWorkflow) -> None:
    await asyncio.to_thread(Workflow.read, pasted)


async def _if_granted(context: CheckContext, name: str, probe: Probe) -> str | None:
    known = await context.vault.database.read(groups.list_groups)
    if not any(name in group.grants for group in known):
        raise CheckNote("not tried, as no group has this grant.")
    found = await probe()
    if found and (found.startswith("off.") or " will download " in found):
        raise CheckNote(found)
    return found


async def _research(context: CheckContext) -> str | None:
    if tool := context.settings.research.tool:
        await _search_tool(context, tool)
    found = await context.services.research.check()
    if found and found.endswith(" 0 results"):
        raise FreeholdError(f"{found} for a common word.")
    return found


async def _search_tool(context: CheckContext, tool: str) -> None:
    server, argument = context.servers[tool.partition("__")[0]], context.settings.research.argument
    if not (owner := await context.first_account(server.is_granted)):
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


async def _image(context: CheckContext) -> str:
    if not (owner := await context.first_account(lambda a: "images" in a.grants)):
        raise CheckNote("not tried, as no account has the grant images yet.")
    studio, order = context.services.images, ImageRequest("A red apple on a table", Labels())
    await studio.check()
    payer = Payer(owner, context.settings.cloud)
    made = await studio.make(context.services.library, payer, order, lambda text, share: None)
    return f"it made a {made.pictures[0].format} image from a prompt"


async def _speech(context: CheckContext) -> str:
    payers = (Payer(account, context.settings.cloud) for account in await context.accounts())
    found = await context.services.speech.check(next(payers, None))
    # A voice of another language garbles the English sentence, so this is no failure.
    if len(quoted := re.findall(r'"(.*?)"', found, re.DOTALL)) > 1:
        said, heard = ({*re.findall(r"\w{4,}", text.lower())} for text in quoted[:2])
        if said.isdisjoint(heard):
            raise CheckNote(f"{found}. The two have no word in common.")
    return found
