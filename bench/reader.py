"""Compare the reader and MarkItDown with the ground truth of docling's test documents.

Run: python -m bench.reader DATA [--formats docx pdf] [--details]

The documents and their ground truth are the docling project's (MIT licence). Clone
https://github.com/docling-project/docling outside this project, and give its `tests/data` as DATA:
for each format a folder with `sources/NAME`, and `groundtruth/NAME.md` and `NAME.json`. A PDF's
ground truth is named without `.pdf`. Every source that has a ground truth is used.

Words. A word is a run of letters or a run of digits, after NFKC and case folding. Each Chinese or
Japanese character is a word. Markup is removed from the ground truth and from the outputs alike:
comments such as `<!-- image -->`, pictures' and links' addresses, HTML tags for formatting, and the
names of LaTeX commands. The share is of all the words in a format's Markdown ground truth. A word
that occurs three times there and twice in the output counts as two found of three.

Times. The ground truth writes a date as midnight, and a comment's time to the millisecond after
docling's own labels `author:` and `time:`. So those labels are left out, and times are compared to
the minute, with midnight as no time, in the ground truth and both outputs alike. The strict
figures, which are printed in brackets where they differ, do neither.

Cells. These are the cells with words in the JSON ground truth's tables, a merged cell once, or in
the Markdown's tables for a file without JSON. One is kept if a cell of a table in the output has
exactly its letters and digits, and each cell of the output keeps only one. Tables are found by
markdown-it. A CSV file that is given as CSV counts by its cells. The description of a picture in a
cell is ignored on both sides.

Halves. Of each format's files, sorted by name, the first, third and so on are for development, and
`--details` shows what is missing from those alone. The others are held out.

Time. Freehold's includes starting the sandbox for each file. MarkItDown runs in one process, and
its time leaves out its imports. Its output is kept in the temporary folder, as
`freehold-markitdown.json`. Delete that to time it again.
"""

import argparse
import asyncio
import csv
import html
import io
import json
import re
import subprocess
import tempfile
import time
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from markdown_it import MarkdownIt

from freehold.errors import FreeholdError, Invalid
from freehold.reader.languages import Languages
from freehold.reader.reader import FileReader
from freehold.settings import SandboxSettings
from freehold.settings.stores import KnowledgeSettings
from freehold.store.database import Database
from freehold.workspace.sandbox import Sandbox
from tests.support.installation import Installation

FOLDERS = ("pdf", "docx", "doc", "pptx", "ppt", "xlsx", "xls", "csv", "odf", "html", "epub")
MARKITDOWN = "markitdown[all]==0.1.10"
CACHE = Path(tempfile.gettempdir(), "freehold-markitdown.json")
CONVERT = """
import json, sys, time
from markitdown import MarkItDown
converter, results = MarkItDown(), {}
for path in sys.argv[2:]:
    began = time.perf_counter()
    try:
        text = converter.convert_local(path).text_content
    except Exception:
        text = ""
    results[path] = text, time.perf_counter() - began
with open(sys.argv[1], "w") as file:
    json.dump(results, file)
"""

IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[{IDEOGRAPHS}]|[^\W\d_{IDEOGRAPHS}]+|\d+")
MARKUP = re.compile(
    r"<!--.*?-->|(?<=\])\((?:[^()\n]|\([^()\n]*\))*\)|</?(?:br|su[bp]|u|b|i)\s*/?>", re.S
)
FORMULA = re.compile(r"\$\$.+?\$\$|\$[^$\n]+\$", re.S)
COMMENT_LABELS = re.compile(r"(?<=\[)author: |(?<=, )time: (?=\d)")
TIME = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(?::\d\d(?:\.\d+)?)?")
PICTURE = re.compile(r"!\[[^\]]*\]|\[Picture(?:: [^\]]*)?\]")

#: A text, and the seconds that it took.
Output = tuple[str, float]


def words(text: str, is_strict: bool) -> list[str]:
    if not is_strict:
        text = TIME.sub(
            lambda at: f"{at[1]} {at[2]}".removesuffix(" 00:00"), COMMENT_LABELS.sub("", text)
        )
    text = FORMULA.sub(lambda found: re.sub(r"\\[a-zA-Z]+", " ", found[0]), MARKUP.sub(" ", text))
    return WORD.findall(unicodedata.normalize("NFKC", html.unescape(text)).casefold())


def counted(cells: Iterable[str], is_strict: bool) -> Counter[str]:
    joined = ("".join(words(PICTURE.sub("", cell), is_strict)) for cell in cells)
    return Counter(filter(None, joined))


def true_cells(document: dict) -> Iterator[str]:
    for table in document["tables"]:
        # A merged cell may be listed once for each place that it covers.
        cells = table["data"]["table_cells"]
        starts = {(c["start_row_offset_idx"], c["start_col_offset_idx"]): c["text"] for c in cells}
        yield from starts.values()


def output_cells(text: str, path: Path) -> Iterator[str]:
    tokens = MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline").parse(text)
    starts = [at for at, token in enumerate(tokens) if token.type in ("th_open", "td_open")]
    if starts or path.suffix != ".csv":
        return (tokens[at + 1].content for at in starts)
    delimiter = max(",;\t|", key=text.partition("\n")[0].count)
    return (cell for row in csv.reader(io.StringIO(text), delimiter=delimiter) for cell in row)


@dataclass
class Document:
    path: Path
    is_held_out: bool
    #: The ground truth.
    text: str
    cells: list[str]
    outputs: dict[str, Output] = field(default_factory=dict)

    def wanted_words(self, is_strict: bool = False) -> Counter[str]:
        return Counter(words(self.text, is_strict))

    def missing_words(self, reader: str, is_strict: bool = False) -> Counter[str]:
        return self.wanted_words(is_strict) - Counter(words(self.outputs[reader][0], is_strict))

    def lost_cells(self, reader: str, is_strict: bool = False) -> Counter[str]:
        given = output_cells(self.outputs[reader][0], self.path)
        return counted(self.cells, is_strict) - counted(given, is_strict)


def documents_in(folder: Path) -> list[Document]:
    found: list[Document] = []
    for path in sorted((folder / "sources").iterdir()):
        truth = folder / "groundtruth" / (path.stem if folder.name == "pdf" else path.name)
        if (markdown := Path(f"{truth}.md")).exists():
            text, structure = markdown.read_text(), Path(f"{truth}.json")
            if structure.exists():
                cells = true_cells(json.loads(structure.read_bytes()))
            else:
                cells = output_cells(text, markdown)
            found.append(Document(path, len(found) % 2 == 1, text, list(cells)))
    return found


def read_with_markitdown(documents: list[Document], cache: Path) -> None:
    known = json.loads(cache.read_bytes()) if cache.exists() else {}
    if paths := [str(one.path) for one in documents if str(one.path) not in known]:
        with tempfile.NamedTemporaryFile() as results:
            run = ["uv", "run", "--no-project", "--isolated", "--with", MARKITDOWN, "python"]
            subprocess.run([*run, "-I", "-c", CONVERT, results.name, *paths], check=True)
            known |= json.load(results)
        cache.write_text(json.dumps(known))
    for document in documents:
        document.outputs["MarkItDown"] = tuple(known[str(document.path)])


async def read_with_freehold(documents: list[Document], home: Path) -> None:
    async def transcribe(recording: bytes) -> str:
        raise Invalid("The benchmark has no speech model.")

    sandbox = Sandbox(home, SandboxSettings())
    await sandbox.probe()
    with closing(Database(home, None)) as database:
        reader = FileReader(sandbox, KnowledgeSettings, Languages(database, list))
        for document in documents:
            content, began = document.path.read_bytes(), time.perf_counter()
            try:
                text = (await reader.read(document.path.name, content, transcribe)).text
            except FreeholdError as error:
                print(f"{document.path.name}: {error}")
                text = ""
            document.outputs["Freehold"] = text, time.perf_counter() - began
        await reader.close()


def share_found(documents: list[Document], reader: str) -> str:
    def share(is_strict: bool) -> str:
        wanted = sum(one.wanted_words(is_strict).total() for one in documents)
        missing = sum(one.missing_words(reader, is_strict).total() for one in documents)
        return f"{1 - missing / max(wanted, 1):.1%}"

    return both_ways(share)


def cells_lost(documents: list[Document], reader: str) -> str:
    return both_ways(
        lambda is_strict: str(sum(one.lost_cells(reader, is_strict).total() for one in documents))
    )


def both_ways(figure: Callable[[bool], str]) -> str:
    usual, strict = figure(False), figure(True)
    return usual if usual == strict else f"{usual} ({strict})"


def row(name: str, documents: list[Document]) -> str:
    readers = ("Freehold", "MarkItDown")
    wanted = sum(one.wanted_words().total() for one in documents)
    columns = [
        *(name, len(documents), f"{wanted:,}"),
        *(share_found(documents, reader) for reader in readers),
        f"{sum(counted(one.cells, is_strict=True).total() for one in documents):,}",
        *(cells_lost(documents, reader) for reader in readers),
        *(f"{sum(one.outputs[reader][1] for one in documents):.1f} s" for reader in readers),
    ]
    return f"| {' | '.join(map(str, columns))} |"


def report(title: str, formats: dict[str, list[Document]]) -> None:
    print(f"\n{title}. Each pair of columns is Freehold, then MarkItDown.")
    print("A figure in brackets is the strict one.\n")
    print("| Format | Files | Words | Found | Found | Cells | Lost | Lost | Time | Time |")
    print("|---" * 10 + "|")
    for name, documents in formats.items():
        if documents:
            print(row("odt, odp, ods" if name == "odf" else name, documents))
    print(row("All", [one for documents in formats.values() for one in documents]))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=lambda text: Path(text).absolute())
    parser.add_argument("--formats", nargs="+", choices=FOLDERS, default=FOLDERS)
    parser.add_argument("--details", action="store_true")
    options = parser.parse_args()
    formats = {name: documents_in(options.data / name) for name in options.formats}
    documents = [one for found in formats.values() for one in found]
    read_with_markitdown(documents, CACHE)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Installation(Path(folder, "home"))) as freehold,
    ):
        # A first start makes the database, from which the reader takes the household's languages.
        freehold.start().stop()
        asyncio.run(read_with_freehold(documents, freehold.home))
    for one in documents:
        missing, lost = one.missing_words("Freehold"), one.lost_cells("Freehold")
        if options.details and not one.is_held_out and (missing or lost):
            print(f"{one.path.name}: {missing.total()} words {dict(missing.most_common(20))}")
            print(f"    {lost.total()} cells {[cell[:60] for cell in lost][:10]}")
    report("Held out", {n: [d for d in found if d.is_held_out] for n, found in formats.items()})
    report("All files", formats)


if __name__ == "__main__":
    main()
