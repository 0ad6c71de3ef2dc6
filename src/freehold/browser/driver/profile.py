"""What a browser remembers: its cookies, and what its owner typed, which no model may see."""

import fcntl
import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus, urlsplit

from playwright.async_api import BrowserContext, Error

from freehold.errors import Conflict
from freehold.home import write_atomically

CHROMIUM = Path("chromium")
HIDDEN = "[hidden]"

_SAVED = Path("kept.json")
#: These stop Chromium from storing what is typed, and from sending it to Google.
_PREFERENCES = {
    "credentials_enable_service": False,
    "profile": {"password_manager_leak_detection": False},
    "autofill": {"profile_enabled": False, "credit_card_enabled": False},
    "alternate_error_pages": {"enabled": False},
    "safebrowsing": {"enabled": False},
}
_MAX_VALUES, _MAX_CHARACTERS = 200, 500
# Shorter values are hidden only in their own fields, or every page would be full of gaps.
_MIN_HIDDEN_LENGTH = 3
_MIN_SUBSTRING_LENGTH = 8


def domain_of(host: str) -> str:
    """Return a host's last two labels. Under `co.uk` this matches too much, which is safe."""
    return ".".join(host.split(".")[-2:])


def _domains(urls: Iterable[str]) -> set[str]:
    return {domain_of(host) for url in urls if (host := urlsplit(url).hostname)}


class UserProfile:
    def __init__(self) -> None:
        Path().chmod(0o700)
        try:
            fcntl.flock(os.open("lock", os.O_CREAT | os.O_RDWR), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise Conflict("Another Freehold process is using this profile.") from error
        # After a crash these name a process id, which a new sandbox gives out again.
        for stale in CHROMIUM.glob("Singleton*"):
            stale.unlink()
        if not (preferences := CHROMIUM / "Default/Preferences").exists():
            preferences.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(preferences, json.dumps(_PREFERENCES).encode())
        self._saved: dict[str, Any] = json.loads(_SAVED.read_text()) if _SAVED.exists() else {}
        #: The domains that the owner has visited while in control of the browser.
        self._visited: set[str] = {*self._saved.get("visited", ())}
        self._typed: list[str] = [*self._saved.get("typed", ())]
        #: Passwords and other secrets, which are never written to disk.
        self._secrets: list[str] = []

    async def restore(self, context: BrowserContext) -> None:
        """Restore the saved cookies. Chromium drops session cookies, and seldom writes the rest."""
        if "cookies" not in self._saved:
            return
        await context.clear_cookies()
        try:
            await context.add_cookies(self._saved["cookies"])
        except Error:
            for cookie in self._saved["cookies"]:
                with suppress(Error):  # One refused cookie must not lose the others.
                    await context.add_cookies([cookie])

    async def save(self, context: BrowserContext) -> None:
        cookies = await context.cookies()
        state = {"cookies": cookies, "visited": sorted(self._visited), "typed": [*self._typed]}
        if state != self._saved:
            write_atomically(_SAVED, json.dumps(state).encode())
            self._saved = state

    async def is_signed_in(self, context: BrowserContext, urls: Iterable[str]) -> bool:
        """Return whether any of these sites has cookies here, or was visited by the owner."""
        cookies = {domain_of(cookie.get("domain", "")) for cookie in await context.cookies()}
        return bool(_domains(urls) & (cookies | self._visited))

    def note_visit(self, url: str) -> None:
        self._visited |= _domains([url])

    def note_typed(self, values: list[str], earlier: list[str], *, secret: bool) -> None:
        """Remember typed values. They replace `earlier`, the same entry a keystroke ago."""
        for remembered in (self._secrets, self._typed):
            for value in earlier:
                if value in remembered:
                    remembered.reverse()
                    remembered.remove(value)
                    remembered.reverse()
        remembered = self._secrets if secret else self._typed
        remembered += values
        del remembered[:-_MAX_VALUES]

    def pattern(self, url: str | None = None, more: Iterable[str] = ()) -> re.Pattern[str] | None:
        """Return a pattern for secrets, and on sites that the owner visited, for all they typed."""
        is_visited = url is None or _domains([url]) & self._visited
        values = {*self._secrets, *more, *(self._typed if is_visited else ())}
        spellings = {
            spelling[:_MAX_CHARACTERS]
            for value in values
            if len(plain := " ".join(value.split())) >= _MIN_HIDDEN_LENGTH
            for spelling in (plain, quote(value, errors="replace"), _form_encoded(value))
        }
        choices = map(_expression, sorted(spellings, key=len, reverse=True))
        return re.compile("|".join(choices), re.IGNORECASE) if spellings else None

    def hide(self, text: str) -> str:
        return hide(self.pattern(), text)


def hide(pattern: re.Pattern[str] | None, text: str) -> str:
    return pattern.sub(HIDDEN, text) if pattern else text


def _form_encoded(value: str) -> str:
    """Encode a value as a form does, which differs a little from `quote_plus`."""
    return quote_plus(value, safe="*", errors="replace").replace("~", "%7E")


def _expression(value: str) -> str:
    """Return a pattern for Python and JavaScript. A short value matches only as a whole word."""
    exact = "".join(f"\\x{ord(c):02x}" if c.isascii() and not c.isalnum() else c for c in value)
    return exact if len(value) >= _MIN_SUBSTRING_LENGTH else f"(?<![a-z0-9]){exact}(?![a-z0-9])"
