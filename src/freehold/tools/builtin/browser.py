"""The tool that drives the browser."""

import base64
import io
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from freehold.browser import pages
from freehold.browser.browser import Browser
from freehold.browser.text import page_text
from freehold.errors import Forbidden, FreeholdError, Invalid, NotFound
from freehold.labels import Labels
from freehold.ledger.events import Effect, Json, LabelsRaised
from freehold.library.records import File
from freehold.tools.content.archive import archive
from freehold.tools.tool import Outcome, Question, Result, Tool, ToolContext

Action = Literal[
    "navigate",
    "snapshot",
    "click",
    "type",
    "select",
    "scroll",
    "wait",
    "tabs",
    "close",
    "screenshot",
    "download",
    "unblock",
    "help",
]

#: The name under which labels list sites where the user is signed in.
SITES = "sites in the browser"

_TAKES: dict[str, tuple[str, ...]] = {
    "navigate": ("url",),
    "snapshot": ("part",),
    "click": ("ref",),
    "type": ("ref", "text", "enter"),
    "select": ("ref", "text"),
    "wait": ("text",),
    "tabs": ("tab", "url"),
    "close": ("tab",),
    "download": ("ref", "url"),
    "help": ("text",),
}
_NEEDS = {
    "navigate": ["url"],
    "click": ["ref"],
    "type": ["ref"],
    "select": ["ref", "text"],
    "help": ["text"],
}
#: Arguments that Freehold adds, from what it knows of the page.
_ADDED = ("site", "page", "element")
_WAIT_SECONDS, _WAIT_FOR_TEXT_SECONDS = 3, 20
_CONFIRMATION = {"type": "object", "properties": {}, "required": []}


class BrowserTool(Tool, frozen=True):
    """A browser with the user's sign-ins. navigate to `url` shows the page, with a `ref` for each
    element. click, type `text` into, select the option `text` in, or download a `ref`. wait for
    `text`. tabs switches to `tab`, or opens `url`. For a password or CAPTCHA, use help, with what
    the user should do as `text`."""

    name = "browser"
    cue = r"\b(?:browser|website|site|log ?in|sign in|click|fill in)\b"
    location: ClassVar = "cloud"
    visits: ClassVar = ("url",)
    declared_effect = "read"
    grants = frozenset({"browser"})
    timeout_seconds = 900

    action: Action
    url: str = Field("", max_length=8000)
    ref: str = Field("", pattern=r"^((f\d{1,6})?e\d{1,9})?$", description="Such as e12")
    text: str = Field("", max_length=20_000)
    enter: bool = Field(False, description="Press Enter after typing")
    tab: int = Field(0, ge=0, lt=1 << 31)
    part: int = Field(1, ge=1, lt=1 << 31, description="Of a long snapshot")

    #: The page and the element as they were when the call was judged.
    _view: pages.View | None = PrivateAttr(None)
    _element: pages.Element | None = PrivateAttr(None)

    @model_validator(mode="before")
    @classmethod
    def _drop_unused_arguments(cls, given: Json) -> Json:
        """Drop unused arguments. Small models fill in all, and a constraint returns added ones."""
        taken = ("action", *_TAKES.get(str(given.get("action")), ()))
        unused = {*cls.model_fields, *_ADDED} - {*taken}
        return {name: value for name, value in given.items() if name not in unused}

    @model_validator(mode="after")
    def _require_arguments(self) -> Self:
        self.require_arguments(self.action, _NEEDS)
        if self.action == "download" and bool(self.url) == bool(self.ref):
            raise ValueError("download needs either ref or url")
        return self

    @property
    def arguments(self) -> Json:
        given = self.model_dump(exclude_defaults=True)
        if self._element:
            given["element"] = str(self._element)
        if self._view and self.effect == "outward":
            site = self._element.site if self._element else pages.site_of(self._view.url)
            given |= {"site": site, "page": self._view.url}
        return given

    @property
    def identity(self) -> Json:
        # The same button gets another reference when its page is loaded again.
        return {name: value for name, value in self.arguments.items() if name != "ref"}

    @property
    def effect(self) -> Effect:
        if self.action in ("type", "select", "unblock"):
            return "outward"
        if not self.ref or self._follows_a_link:
            return "read"
        harmless = self.action == "click" and self._view and not self._view.guarded
        return "read" if harmless else "outward"

    @property
    def destinations(self) -> list[str]:
        return [name for name in ("site", "url") if name in self.arguments]

    @property
    def sends(self) -> list[str]:
        return ["url", "text"] if self.action in ("type", "select") else ["url"]

    @property
    def _follows_a_link(self) -> bool:
        return self.action in ("click", "download") and bool(self._element and self._element.link)

    def canonical(self, context: ToolContext) -> Self:
        # Nobody should be asked to approve what cannot be done.
        browser = _browser(context)
        context.services.browser.require(browser.folder)
        if self.action != "help":
            browser.require_free()
        if self.action in ("download", "screenshot"):
            context.owner.require("library")
        if self.url:
            pages.web_address(self.url)
        self._view = browser.view(_tab_owner(context))
        if self.ref or self.action == "unblock":
            if not (self._view and pages.site_of(self._view.url)):
                raise NotFound(pages.NO_PAGE)
            self._element = self._view.elements.get(self.ref)
        if self.ref and not self._element:
            raise NotFound(f"The page has no element {self.ref}. Take a new snapshot.")
        if self.action == "type" and self._element and self._element.password:
            raise Invalid(pages.NO_PASSWORDS)
        return self

    async def labels(self, context: ToolContext) -> Labels:
        current = self._view.url if self._view else ""
        site = pages.site_of(pages.web_address(self.url) if self.url else current)
        return Labels.of_untrusted(f"the site {site}" if site else "a page in the browser")

    def preview(self, context: ToolContext) -> str | None:
        if self.effect != "outward" or not self._view:
            return None
        action = {
            "type": f"Type into {self._element}{', and press Enter,' if self.enter else ''}",
            "select": f"Choose {pages.quoted(self.text)} in {self._element}",
            "unblock": "Load the page again, and let it send data,",
        }.get(self.action, f"Press {self._element}")
        known = " It may be signed in as you." if self._view.signed_in else ""
        return f"{action} on {self.arguments['site']}.{known}"

    async def picture(self, context: ToolContext) -> str | None:
        browser = _browser(context)
        browser.keep_open_for_approval(_tab_owner(context))
        if self.effect == "outward" and browser.running:
            with suppress(FreeholdError):  # The arguments still say what it is.
                return _data_url(await browser.picture(_tab_owner(context), self.ref))
        return None

    async def run(self, context: ToolContext) -> Outcome:
        browser, job = _browser(context), _tab_owner(context)
        if self.action == "help":
            browser.keep_open_for_approval(job)
            where = f" on {site}" if self._view and (site := pages.site_of(self._view.url)) else ""
            question = f"Your help is needed in the browser{where}: {self.text}"
            return Question(question, _CONFIRMATION, f"/browser?job={job}", resume="help")
        if self.part > 1 and self._view:
            return await self._report(context, self._view)
        order, details = self._order()
        if self.url:
            details["url"] = await context.services.browser.reachable(self.url)
        view = await browser.act(job, order, **details)
        if context.calls.pending:  # Later calls of the same reply, which were asked about ahead.
            browser.keep_open_for_approval(job)
        return await self._report(context, view)

    async def resume(self, context: ToolContext, resume: str, answer: Json | None) -> Outcome:
        if answer is None:
            return Result("The user chose not to help with this.", "denied")
        browser = _browser(context)
        browser.hand_back()
        try:
            return await self._report(context, await browser.act(_tab_owner(context), "snapshot"))
        except NotFound:
            return Result("The user has finished. Navigate to the page.")

    def _order(self) -> tuple[str, dict[str, Any]]:
        page = {"page": self._view.url} if self._view else {}
        target = page | {"ref": self.ref, "element": self._element}
        if self._follows_a_link:
            return "follow" if self.action == "click" else "download", target
        if self.ref:
            details = self.model_dump(include={"action", "text", "enter"})
            return "operate", target | details | {"approved": self.effect == "outward"}
        match self.action:
            case "tabs" if self.url:
                return "navigate", {"new": True}
            case "tabs" | "close":
                return self.action, {"tab": self.tab}
            case "wait":
                seconds = _WAIT_FOR_TEXT_SECONDS if self.text else _WAIT_SECONDS
                return "wait", {"text": self.text, "seconds": seconds}
        return self.action, page if self.action == "unblock" else {}

    async def _report(self, context: ToolContext, view: pages.View) -> Result:
        # Where a link or a redirect leads is known only now.
        read = await self.labels(context)
        site = pages.site_of(view.url)
        read |= Labels.of_untrusted(f"the site {site}" if site else None)
        if view.signed_in:
            read |= Labels.of_stored(SITES, "private")
        facts = [LabelsRaised(labels=context.labels | read)]
        kept = await _save_download(context, view.download, read) if view.download else ""
        if read.data_class not in context.readable:
            if self.effect == "outward":
                return Result("It was done. This chat's model may not read the page that followed.")
            raise Forbidden("That site knows the user, so this chat's model may not read it.")
        if self.action == "screenshot":
            name = f"Screenshot of {site.partition('://')[2][:200] or 'the browser'}.jpg"
            file = await archive(context, name, io.BytesIO(base64.b64decode(view.picture)), read)
            text = f"The screenshot follows. To show it to the user, write: !{_link(file)}"
            return Result(text, images=[_data_url(view.picture)], facts=facts)
        brief = self.action in ("click", "type", "select", "scroll")
        text = view.url and page_text(view, self._view if brief else None, self.part, context.room)
        return Result("\n".join(filter(None, [kept, text])), facts=facts)


def _browser(context: ToolContext) -> Browser:
    return context.services.browser.of(context.owner)


def _tab_owner(context: ToolContext) -> str:
    """Return the id that owns this run's tabs. Subagents work at once, so each has its own."""
    return context.run_id if context.started.delegator else context.chat_id or context.run_id


def _data_url(picture: str) -> str:
    return f"data:image/jpeg;base64,{picture}"


def _link(file: File) -> str:
    return f"[{file.name.replace('[', '(').replace(']', ')')}]({file.link})"


async def _save_download(context: ToolContext, download: pages.Download, read: Labels) -> str:
    browser, stored = _browser(context), PurePosixPath(download.file).name
    name = " ".join("".join(filter(str.isprintable, download.name)).split())[-255:] or "download"
    try:
        with browser.folder.reading(
            browser.folder.resolve(f"{pages.DOWNLOADS}/{stored}")
        ) as content:
            file = await archive(context, name, content, read)
    except FreeholdError as error:
        return f"The site gave a file, which could not be kept. {error}"
    finally:
        await browser.discard(stored)
    return f"Saved in the library as {file.id}, {file.size} bytes. Its link: {_link(file)}"
