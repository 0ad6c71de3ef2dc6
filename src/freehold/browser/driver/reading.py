"""Read a tab as text or as a screenshot, and hide what its owner has typed."""

import asyncio
import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urljoin

from playwright.async_api import Error, Locator, Page

from freehold.browser.driver.profile import HIDDEN, UserProfile, hide
from freehold.browser.driver.tabs import Tab
from freehold.browser.pages import Element, View, quoted, site_of
from freehold.errors import TooLarge

MAX_ELEMENTS, MAX_CHARACTERS = 30_000, 2_000_000
#: Marks a field in which the owner typed.
TYPED = "data-freehold-typed"
#: A page can turn a password field into a plain one, to show what was typed.
PASSWORD = f'[type=password i], [autocomplete$="-password" i], [{TYPED}=password]'

Node = dict[str, Any]

_FIELDS = ("textbox", "searchbox", "combobox", "spinbutton")
_CONTROLS = (
    *(*_FIELDS, "link", "button", "checkbox", "radio", "switch", "slider", "listbox", "option"),
    *("tab", "menuitem", "menuitemcheckbox", "menuitemradio", "treeitem"),
)
_UNNAMED_ROLES = ("generic", "text", "paragraph", "rowgroup", "list", "group", "strong", "emphasis")
_STATES = ("checked", "selected", "pressed", "expanded", "disabled", "required", "invalid")
_MAX_FIELDS, _MAX_FRAMES, _MAX_NAME, _MAX_SHOWN_URL = 100, 20, 200, 300
_SHORT_TIMEOUT_MS = 2000
_SITE = re.compile(r"^[^/]*//[^/?#]*")
_MEASURE = """() => {
  let stored = false;
  try { stored = localStorage.length + sessionStorage.length > 0 } catch {}
  // Without a role, an editor would get no reference.
  for (const editor of document.querySelectorAll("[contenteditable]:not([role]):read-write"))
    editor.setAttribute("role", "textbox");
  return {
    elements: document.getElementsByTagName("*").length,
    characters: document.body?.innerText?.length ?? 0,
    base: document.baseURI,
    stored,
  };
}"""
_INSPECT = f"(field) => [field.matches('{PASSWORD}'), field.hasAttribute('{TYPED}')]"
_MARK = f"(field) => field.hasAttribute('{TYPED}') || field.setAttribute('{TYPED}', '')"


def locator_for(page: Page, ref: str) -> Locator:
    return page.locator(f"aria-ref={ref}")


def _walk(nodes: list[Node | str]) -> Iterator[Node]:
    pending = nodes[::-1]
    while pending:
        if isinstance(node := pending.pop(), dict):
            yield node
            pending += node.get("children", [])[::-1]


@dataclass
class PageReading:
    view: View
    hidden: re.Pattern[str] | None
    #: The full address of each plain link, by its reference. The view may hide a part of it.
    links: dict[str, str] = field(default_factory=dict)

    def address(self, url: str) -> str:
        """Return the URL with typed values hidden. Its site stays, since approvals are about it."""
        site = site_of(url)
        return site + hide(self.hidden, _SITE.sub("", url)) if site else "about:blank"

    def read(self, nodes: list[Node | str], site: str, base: str, depth: int = 0) -> None:
        for child in nodes:
            node: Node = {"role": "text", "text": child} if isinstance(child, str) else child
            children = node.get("children", [])
            if node["role"] == "row" and children and all(_is_plain(cell) for cell in children):
                cells = (cell.get("name") or cell.get("text", "") for cell in children)
                node, children = node | {"name": "", "text": " | ".join(cells), "children": []}, []
            if line := self._line(node, site, base):
                self.view.lines.append(f"{' ' * min(depth, 8)}{line}")
            if node["role"] != "iframe":
                self.read(children, site, base, depth + bool(line))
            elif "site" in node:
                self.read(children, node["site"] or site, node.get("baseURI", base), depth + 1)

    def _line(self, node: Node, site: str, base: str) -> str:
        role, ref = node["role"], node.get("ref", "")
        name, text = (hide(self.hidden, node.get(key, "")) for key in ("name", "text"))
        if not (ref and (role in _CONTROLS or node.get("cursor"))):
            ref = ""
            if role in _UNNAMED_ROLES or (role == "listitem" and text):
                return " ".join(filter(None, ["-" if role == "listitem" else "", name, text]))
        words = [role, quoted(name) if name else ""]
        words += [f"[{state}]" for state in (*_STATES, "password") if node.get(state)]
        if ref:
            if link := _link_of(node, base):
                self.links[ref] = link
            shown = self.address(link) if link else ""
            label = name or hide(self.hidden, _fallback_name(node))
            self.view.elements[ref] = Element(
                role, label[:_MAX_NAME], site, shown, bool(node.get("password"))
            )
            words += [f"[ref={ref}]", shown if len(shown) <= _MAX_SHOWN_URL else ""]
        return " ".join(filter(None, words)) + (f": {text}" if text else "")


def _is_plain(cell: Node | str) -> bool:
    inert = isinstance(cell, dict) and cell["role"] not in (*_CONTROLS, "iframe")
    return inert and not {*cell} & {"children", "cursor"}


def _fallback_name(node: Node) -> str:
    if node["role"] in _FIELDS:
        return str(node.get("placeholder", ""))
    inner = [
        word
        for part in _walk([node])
        for word in (part.get("name"), part.get("text"), *part.get("children", []))
    ]
    return " ".join(word for word in inner if word and isinstance(word, str))


def _link_of(node: Node, base: str) -> str:
    """Return a plain link's address. A link that works only by script counts as a control."""
    if node["role"] == "link" and node.get("url", "#") not in ("", "#"):
        with suppress(ValueError):
            if site_of(link := urljoin(base, node["url"].strip())):
                return link
    return ""


async def read_page(tab: Tab, profile: UserProfile) -> PageReading:
    page = tab.page
    facts = await page.evaluate(_MEASURE)
    for what, limit in (("elements", MAX_ELEMENTS), ("characters", MAX_CHARACTERS)):
        if facts[what] > limit:
            await tab.close()
            raise TooLarge(f"The page has over {limit:,} {what}, the limit, and was closed.")
    tree = await page.aria_snapshot_json(mode="ai")
    url, nodes = page.url, [*_walk(tree)]
    fields = [node for node in nodes if node["role"] in _FIELDS]
    frames = [node for node in nodes if node["role"] == "iframe" and "ref" in node]
    mask = profile.pattern(url)
    values = await asyncio.gather(
        *(_inspect(page, node, mask, ask=n < _MAX_FIELDS) for n, node in enumerate(fields))
    )
    await asyncio.gather(*(_add_frame_site(page, node) for node in frames[:_MAX_FRAMES]))
    # A field's value can also be part of the name of what is around it.
    reading = PageReading(View(""), profile.pattern(url, values))
    view = reading.view
    view.url = reading.address(url)
    view.title = hide(reading.hidden, await page.title())[:_MAX_NAME]
    try:
        reading.read(tree, site_of(url), str(facts["base"]))
    except RecursionError as error:
        raise TooLarge("The page is nested too deeply to be read.") from error
    if sum(map(len, view.lines)) > 2 * MAX_CHARACTERS:
        raise TooLarge(f"The page has over {MAX_CHARACTERS:,} characters, the limit.")
    known = await profile.is_signed_in(page.context, [frame.url for frame in page.frames])
    view.signed_in = known or bool(facts["stored"])
    can_send = view.signed_in or tab.may_send or tab.blocked_sites
    view.guarded = bool(can_send or frames or await page.locator("form").count())
    return reading


async def _inspect(page: Page, node: Node, mask: re.Pattern[str] | None, *, ask: bool) -> str:
    """Take a field's value out of the tree unless it is sure to be harmless, and return it."""
    value, private = str(node.get("text", "")), True
    if ask and "ref" in node:
        with suppress(Error):
            control = locator_for(page, node["ref"])
            node["password"], typed = await control.evaluate(_INSPECT, timeout=_SHORT_TIMEOUT_MS)
            if refilled := hide(mask, value) != value:
                await control.evaluate(_MARK, timeout=_SHORT_TIMEOUT_MS)
            private = node["password"] or typed or refilled
    if not (value and private):
        return ""
    node["text"] = HIDDEN
    return value


async def _add_frame_site(page: Page, node: Node) -> None:
    """Ask the browser for a frame's real site, since a frame can claim any base address."""
    with suppress(Error):
        handle = await locator_for(page, node["ref"]).element_handle(timeout=_SHORT_TIMEOUT_MS)
        if frame := await handle.content_frame():
            node["site"] = site_of(frame.url)
        await handle.dispose()


async def screenshot_of(tab: Tab, reading: PageReading) -> str:
    covered = [frame.locator(f"{PASSWORD}, [{TYPED}]") for frame in tab.page.frames]
    if reading.hidden:
        covered += [frame.get_by_text(reading.hidden) for frame in tab.page.frames]
    image = await tab.page.screenshot(type="jpeg", quality=70, mask=covered, mask_color="#777")
    return base64.b64encode(image).decode()
