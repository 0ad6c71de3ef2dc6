"""Chromium, and the steps that browser tests share."""

import shutil
from pathlib import Path

from freehold.accounts import people, tokens
from freehold.server.requests import COOKIE

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
# Each new window would load its address bar's pop-ups as two more pages, at a second of CPU.
POPUPS = "WebUIOmniboxPopup,WebUIOmniboxAimPopup"
# Chromium heeds only the last such list, so this one repeats Playwright's.
FEATURES_OFF = (
    f"--disable-features={POPUPS},AimEnabled,AvoidCorsURLLoaderRestartOnRedirect,"
    "AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,"
    "HttpsFirstBalancedModeAutoEnable,HttpsUpgrades,LensOverlay,MediaRouter,"
    "NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,PreconnectToSearch,"
    "SuppressFullscreenFromUnfocusedView,ThirdPartyStoragePartitioning"
)
AXE = Path(__file__).parents[2] / "web/node_modules/axe-core/axe.min.js"
VIOLATIONS = "axe.run({resultTypes: ['violations']}).then(found => found.violations)"


def launch(playwright):
    path = shutil.which("chromium")
    assert path, "chromium is not installed"
    return playwright.chromium.launch(executable_path=path, args=[*QUIET, FEATURES_OFF])


def sign_in(context, freehold, name):
    """Give a browser an account's cookie. The sign-in form has its own tests."""
    with freehold.transaction() as tx:
        cookie = tokens.issue(tx, "cookie", people.named(tx, name).id)
    context.add_cookies([{"name": COOKIE, "value": cookie, "url": freehold.url}])


def say(page, text):
    page.get_by_label("Message").fill(getattr(text, "text", text))
    page.get_by_label("Message").press("Enter")


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def serious_faults(page):
    """What axe finds serious or critical, in the light and in the dark."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    faults = []
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        faults += [
            (scheme, fault["id"], [node["html"] for node in fault["nodes"]])
            for fault in page.evaluate(VIOLATIONS)
            if fault["impact"] in ("serious", "critical")
        ]
    return faults
