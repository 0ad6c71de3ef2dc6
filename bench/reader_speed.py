"""Time a long workbook and a long PDF on their way to the model. Run: python -m bench.reader_speed

Each file is attached to a chat in a newly started Freehold, whose scripted model calls `read_file`.
"First part" runs from sending the message until the model has the result. "Whole" is the same for a
second copy and a line far beyond the first part, which has the reader go through all of the file.
"Small model" is the first part for a model that is guided, for which Freehold reads a third copy
unasked and searches it for the words of the message. It has a Freehold of its own.
A tenth of each file shows how the time grows.

Memory is resident memory, sampled every 20 ms in the first Freehold: the peak of the server's child
processes together, which read the file, and the most that those and the server grew by.
"""

import io
import random
import tempfile
import threading
import time
from contextlib import closing, suppress
from datetime import date, timedelta
from pathlib import Path

import psutil
from openpyxl import Workbook
from reportlab.pdfgen.canvas import Canvas

from tests.support.installation import Installation, User, table
from tests.support.model import ScriptedModel, use

WORDS = ("rent", "boiler", "garden", "invoice", "school", "repair", "insurance", "the", "of", "for")
LINES_PER_PAGE = 45


def workbook(rows: int) -> bytes:
    chance, book = random.Random(1), Workbook(write_only=True)
    sheet = book.create_sheet("Payments")
    sheet.append(["Number", "Date", "Payee", "Purpose", "Postcode", "Amount", "Count", "Note"])
    for number in range(1, rows + 1):
        sheet.append(
            [
                number,
                date(2020, 1, 1) + timedelta(number % 2000),
                f"Payee {chance.randrange(5000)}",
                " ".join(chance.choices(WORDS, k=3)),
                f"{chance.randrange(100_000):05}",
                round(chance.uniform(1, 2000), 2),
                chance.randrange(20),
                chance.choice(WORDS),
            ]
        )
    book.save(file := io.BytesIO())
    return file.getvalue()


def pdf(pages: int) -> bytes:
    chance, canvas = random.Random(1), Canvas(file := io.BytesIO())
    for _ in range(pages):
        text = canvas.beginText(60, 780)
        text.textLines([" ".join(chance.choices(WORDS, k=12)) for _ in range(LINES_PER_PAGE)])
        canvas.drawText(text)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


class Memory(threading.Thread):
    def __init__(self, pid: int) -> None:
        super().__init__()
        self._server, self._ended = psutil.Process(pid), threading.Event()
        self.children = self.growth = 0
        self.start()

    def run(self) -> None:
        before = self._server.memory_info().rss
        while not self._ended.wait(0.02):
            with suppress(psutil.NoSuchProcess):
                now = sum(one.memory_info().rss for one in self._server.children(recursive=True))
                self.children = max(self.children, now)
                self.growth = max(self.growth, now + self._server.memory_info().rss - before)

    def close(self) -> None:
        self._ended.set()
        self.join()


def read(
    user: User, model: ScriptedModel, name: str, content: bytes, **arguments: int
) -> tuple[float, str]:
    """Return the seconds until the model has the result of `read_file`, and that result."""
    file, arrivals = user.upload(name, content), []

    def answer(request: dict) -> str:
        arrivals.append(time.perf_counter())
        return "Read."

    path = f"files/{file['id'][-6:]}/{name}"
    script, chat = model.script(use("read_file", path=path, **arguments), answer), user.chat()
    began = time.perf_counter()
    user.ask(script, chat, files=[file["id"]])
    return arrivals[0] - began, script.results[-1]


def first_read_of_a_small_model(name: str, content: bytes) -> float:
    arrivals = []

    def answer(request: dict) -> str:
        if any(word in str(request["messages"][1:]) for word in ("garden", "school")):
            arrivals.append(time.perf_counter())
        return "Read."

    with (
        tempfile.TemporaryDirectory() as folder,
        closing(ScriptedModel()) as model,
        closing(Installation(Path(folder, "home"), table(model, extra='size = "small"'))) as home,
    ):
        model.otherwise = answer
        user = home.start(fresh=True).user()
        user.ask("The first chat after a start pays for some imports.")
        file, chat = user.upload(name, content), user.chat()
        began = time.perf_counter()
        user.ask("What does it say about the boiler repair?", chat, files=[file["id"]])
    return arrivals[0] - began


def measure(case: str, suffix: str, content: bytes, lines: int) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(ScriptedModel()) as model,
        closing(Installation(Path(folder, "home"), table(model))) as freehold,
    ):
        user = freehold.start(fresh=True).user()
        user.ask(model.script("The first chat after a start pays for some imports."))
        with closing(Memory(freehold.process.pid)) as memory:
            first, start = read(user, model, f"first{suffix}", content)
            whole, later = read(user, model, f"whole{suffix}", content, line=lines)
        assert any(word in start for word in WORDS[:7]), start
        assert "[Not read" not in later, later
        assert " so far" not in later, later
    small = first_read_of_a_small_model(f"small{suffix}", content)
    sizes = " | ".join(f"{size >> 20} MiB" for size in (memory.children, memory.growth))
    print(f"| {case} | {first:.1f} s | {small:.1f} s | {whole:.1f} s | {sizes} |", flush=True)


def main() -> None:
    print("| File | First part | Small model | Whole | Reader's peak | Growth with the server |")
    print("|---|---|---|---|---|---|")
    for rows in (10_000, 100_000):
        measure(f"Workbook of {rows:,} rows", ".xlsx", workbook(rows), rows)
    for pages in (100, 1000):
        measure(f"PDF of {pages:,} pages", ".pdf", pdf(pages), pages)


if __name__ == "__main__":
    main()
