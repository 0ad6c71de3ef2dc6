"""Write to the terminal without letting a model's or a command's text control it."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Control characters other than tab and newline, and those that reorder or hide text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    """Escape the characters with which text could control a terminal, or hide from the reader."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def tell(text: str, end: str = "\n") -> None:
    """Print a message to standard error, with its control characters escaped."""
    print(inert(text), end=end, file=sys.stderr, flush=True)


@contextmanager
def download_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a function that shows progress, as a bar on a terminal or else a line for each 10%."""
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    console, tenths = Console(stderr=True), set()
    bar = Progress(
        *Progress.get_default_columns(), DownloadColumn(), console=console, transient=True
    )
    task = bar.add_task("")

    def show(title: str, done: int, total: int) -> None:
        if console.is_terminal:
            bar.start()
            bar.update(task, description=title, completed=done, total=total)
        elif (tenth := (title, done * 10 // total)) not in tenths:
            tenths.add(tenth)
            tell(f"{title}: {done * 100 // total}% of {total / 1e6:.0f} MB")

    try:
        yield show
    finally:
        if console.is_terminal:
            bar.stop()
