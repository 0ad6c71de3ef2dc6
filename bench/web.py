"""The web app's first load, and opening and scrolling a long chat. Run: python -m bench.web"""

import gzip
import statistics
import tempfile
from contextlib import closing
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from tests.support.browser import launch, sign_in
from tests.support.installation import Installation, table
from tests.support.model import ScriptedModel

MESSAGES = (20, 2000)
OPENINGS = 15
PIXELS_PER_FRAME = 100
QUESTION = "What should we do about the garden and the roof?"
ANSWER = "We talked about the **garden** at some length. " * 5 + "\n\n- Dig\n- Sow `beans`"

# From the click on a chat in the sidebar to the first frame painted with its messages.
OPEN = """async path => {
    const frame = () => new Promise(requestAnimationFrame);
    document.querySelector("nav a[href='/']").click();
    await new Promise(done => setTimeout(done, 300));
    const began = performance.now();
    document.querySelector(`nav a[href='${path}']`).click();
    while (!document.querySelector(".said")) await frame();
    await new Promise(done => setTimeout(done));
    return performance.now() - began;
}"""

SCROLL = """async ([step, questions]) => {
    const scroller = document.querySelector(".scroller"), times = [];
    const shown = scroller.getElementsByClassName("said");
    let last = await new Promise(requestAnimationFrame);
    while (shown.length < questions) {
        scroller.scrollBy(0, -step);
        const now = await new Promise(requestAnimationFrame);
        times.push(now - last);
        last = now;
    }
    return times;
}"""


def first_load(page: Page, url: str) -> str:
    responses = []
    page.on("response", lambda response: responses.append(response))
    page.goto(url, wait_until="networkidle")
    scripts = [r.body() for r in responses if r.request.resource_type == "script"]
    size = sum(len(gzip.compress(script, 6)) for script in scripts)
    return f"{size / 1000:.1f} KB of gzipped script in {len(scripts)} files"


def scrolling(page: Page, messages: int) -> str:
    times = page.evaluate(SCROLL, [PIXELS_PER_FRAME, messages // 2])
    cuts = statistics.quantiles(times, n=100)
    return (
        f"{len(times)} frames, median {cuts[49]:.1f} ms, 95th percentile {cuts[94]:.1f} ms, "
        f"99th {cuts[98]:.1f} ms, longest {max(times):.0f} ms"
    )


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(ScriptedModel()) as model,
        closing(
            Installation(Path(folder, "home"), table(model, extra="context = 8192"))
        ) as freehold,
        sync_playwright() as playwright,
    ):
        model.otherwise = lambda request: ANSWER
        user = freehold.start().user()
        chats = {size: user.chat() for size in MESSAGES}
        for size, chat in chats.items():
            for _ in range(size // 2):
                assert user.ask(QUESTION, chat)["state"] == "done"

        page = launch(playwright).new_page()
        sign_in(page.context, freehold, user.name)
        print(f"First load: {first_load(page, freehold.url)}")
        # In alternation, so that both meet the same machine.
        paths = [f"/chats/{chat}" for chat in chats.values()]
        rounds = [[page.evaluate(OPEN, path) for path in paths] for _ in range(OPENINGS)]
        for size, times in zip(MESSAGES, zip(*rounds, strict=True), strict=True):
            print(f"Open {size} messages: {statistics.median(times):.0f} ms (median of {OPENINGS})")
        print(f"Scroll up through {MESSAGES[-1]} messages: {scrolling(page, MESSAGES[-1])}")


if __name__ == "__main__":
    main()
