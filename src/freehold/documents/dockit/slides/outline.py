"""Parse a Markdown outline, as people and small models write one, into slides."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest

from ..basics import Refusal
from .prose import Image, Paragraph, blocks, has_image, literal, plain, with_addresses

MAX_SLIDES = 100

_FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*([\w-]*)[^`]*")
_HEADING = re.compile(r" {0,3}(#{1,6})(?:\s+|(?=[A-Z][a-z]))(.*?)(?:\s#+)?")
_NUMBERED = re.compile(r"[*_]*slide \d+[*_]*\s*(?:[:.\u2013\u2014-][*_]*\s*|$)", re.I)
_LABEL = r"[\s>*_#-]*{}[*_]*\s*(?::[*_]*\s*(.*))?"
_NOTES = re.compile(_LABEL.format(r"(?:(?:speaker|presenter) notes?|notes)"), re.I)
_CHART = re.compile(r"[\s>*_-]*chart[*_]*\s*:[*_]*\s*(.*)", re.I)
_RULE = re.compile(r" {0,3}([-*_=])(?:\s*\1){2,}")
_DIVIDER = re.compile(r"(?=.*\|)(?=.*-)[\s|:-]+")
_BULLET = re.compile(r"\s*[-*+] +[^|\s]")
_IMAGE_LINE = re.compile(r" {0,3}!\[[^\]]*\]\(.*\)")
_CODE_OR_COMMENT = re.compile(r"`[^`]*`|(<!--)")
#: Marks the start of a line that was in a comment. Sources have no control characters.
_COMMENT_MARK = "\x01"
_FRONT_MATTER = re.compile(r"\A\s*---\n((?:[\w-]+:.*\n|[ \t].*\n)+)---\n")


@dataclass
class Table:
    #: The cells as Markdown. The first row is the header, and all rows have the same length.
    rows: list[list[str]]
    lines: list[int]
    #: The words after `Chart:`, if it is to be drawn.
    chart: str | None = None


Visual = Table | Image
Block = Paragraph | Visual


@dataclass
class Slide:
    title: str
    level: int
    line: int
    blocks: list[Block] = field(default_factory=list)
    notes: str = ""
    kind: str = "content"

    @property
    def text(self) -> list[Paragraph]:
        return [block for block in self.blocks if isinstance(block, Paragraph)]

    @property
    def visuals(self) -> list[Visual]:
        return [block for block in self.blocks if not isinstance(block, Paragraph)]

    @property
    def is_bare(self) -> bool:
        """Whether the slide has no more than a subtitle."""
        short = len(self.text) <= 3 and sum(len(p.text) for p in self.text) <= 200
        return short and not self.visuals and all(p.kind in ("plain", "lead") for p in self.text)


Line = tuple[int, str]


def parse(source: str) -> list[Slide]:
    slides = _merged([_slide(*part) for part in _parts(_uncommented(_lines(source)))])
    if not any(slide.title for slide in slides):
        raise Refusal("The outline has no headings. Begin each slide with a line: ## Its title")
    if len(slides) > MAX_SLIDES:
        raise Refusal(f"The outline has {len(slides)} slides, and the limit is {MAX_SLIDES}.")
    return slides


def _lines(source: str) -> list[Line]:
    """Return numbered lines, without front matter, or a fence around it all and text outside."""
    lines = [line.rstrip() for line in source.replace("\xa0", " ").split("\n")]
    fences = [(n, found) for n, line in enumerate(lines) if (found := _FENCE.fullmatch(line))]
    start, end = 0, len(lines)
    if fences and fences[0][1][2].lower() in ("", "md", "markdown", "text"):
        first = fences[0][0]
        if not any(map(_HEADING.fullmatch, lines[:first])):
            start, end = first + 1, end if len(fences) % 2 else fences[-1][0]
    text = textwrap.dedent("\n".join(lines[start:end])) + "\n"
    if front := _FRONT_MATTER.match(text):
        fields = dict(re.findall(r"^(\w+):\s*[\"']?(.*?)[\"']?$", front[1], re.M))
        cover = []
        if "title" in fields and not text[front.end() :].lstrip().startswith("# "):
            cover = [f"# {fields['title']}", *map(fields.get, ("subtitle", "author", "date"))]
        kept = "\n".join(filter(None, cover))
        text = kept + "\n" * (front[0].count("\n") - kept.count("\n")) + text[front.end() :]
    return list(enumerate(text.split("\n"), start + 1))


def _uncommented(lines: list[Line]) -> list[Line]:
    """Move comments to lines of their own, so that nothing in one is shown or starts a slide."""
    kept: list[Line] = []
    fence, opened = "", 0
    for number, line in lines:
        if not opened and (found := _FENCE.fullmatch(line)):
            closes = fence and found[1].startswith(fence) and not found[2]
            fence = "" if closes else fence or found[1]
        shown, comments, rest = "", [], line
        while not fence:
            if opened:
                comment, closed, rest = rest.partition("-->")
                comments.append((number, _COMMENT_MARK + comment.strip()))
                if not closed:
                    break
                opened, rest = 0, rest if shown.strip() else rest.lstrip()
            elif start := next((m for m in _CODE_OR_COMMENT.finditer(rest) if m[1]), None):
                shown, rest, opened = shown + rest[: start.start()], rest[start.end() :], number
            else:
                break
        if (shown := (shown + rest).rstrip()) or not comments:
            kept.append((number, shown))
        kept += comments
    if opened:
        raise Refusal(f"Line {opened}: this comment is never closed. End it with -->")
    return kept


def _outside_code(lines: list[Line]) -> Iterator[tuple[int, str, bool]]:
    opened: Line | None = None
    for number, line in lines:
        fence = _FENCE.fullmatch(line)
        yield number, line, not (opened or fence)
        if fence and not opened:
            if fence[2].lower() in ("mermaid", "chart"):
                raise Refusal(
                    f"Line {number}: a {fence[2]} block cannot be drawn. Write `Chart: column` "
                    "above a Markdown table, or use an image."
                )
            opened = number, fence[1]
        elif fence and opened and fence[1].startswith(opened[1]) and not fence[2]:
            opened = None
    if opened:
        raise Refusal(f"Line {opened[0]}: this code block is never closed. End it with ```")


def _parts(lines: list[Line]) -> list[tuple[Slide, list[Line]]]:
    """Split the lines at each heading. A part that follows a rule without one has level 0."""
    parts: list[tuple[Slide, list[Line]]] = [(Slide("", 0, 1), [])]
    marked = any(_HEADING.fullmatch(line) for _, line, is_prose in _outside_code(lines) if is_prose)
    for number, line, is_prose in _outside_code(lines):
        body = parts[-1][1]
        if (
            is_prose
            and (found := _HEADING.fullmatch(line))
            and not _is_notes_heading(line, parts[-1][0])
        ):
            _require_no_image(number, line)
            level = min(len(found[1]), 2 if _NUMBERED.match(found[2]) else 6)
            parts.append((Slide(_title(found[2]), level, number), []))
        elif is_prose and _NUMBERED.match(line):
            parts.append((Slide(_title(line), 2, number), []))
        elif is_prose and _RULE.fullmatch(line):
            if (not marked or line[0] == "=") and body and body[-1][1]:
                level = 1 if line[0] == "=" else 2
                parts.append((Slide(_title(body.pop()[1]), level, number - 1), []))
            else:
                parts.append((Slide("", 0, number), []))
        else:
            body.append((number, line))
    return parts


def _is_notes_heading(heading: str, above: Slide) -> bool:
    """Return whether a heading starts notes. `## Notes` among other `##` headings is a slide."""
    level = heading.split()[0].count("#")
    below = level > 2 or 0 < above.level < level
    named = bool(re.search("speaker|presenter", heading.partition(":")[0], re.I))
    return bool(_NOTES.fullmatch(heading)) and (below or named)


def _require_no_image(number: int, line: str) -> None:
    if has_image(line):
        raise Refusal(
            f"Line {number}: a title or a table cannot hold an image. Give it a line of its own."
        )


def _title(heading: str) -> str:
    text = plain(heading)
    return re.sub(r"^title:\s*", "", _NUMBERED.sub("", text) if _NUMBERED.match(text) else text)


def _slide(slide: Slide, lines: list[Line]) -> Slide:
    prose: list[str] = []
    notes: list[str] = []
    tables: list[list[Line]] = []
    #: For each table, the line of the prose at which it stands.
    places: list[int] = []
    charts: list[Line] = []
    in_notes = False
    #: The indentation of a bullet that is a note. The note ends at the next bullet of that level.
    indent = -1
    for at, (number, line, is_prose) in enumerate(_outside_code(lines)):
        following = lines[at + 1][1] if at + 1 < len(lines) else ""
        in_table = bool(tables) and tables[-1][-1][0] == number - 1
        if is_prose and _BULLET.match(line) and len(line) - len(line.lstrip()) <= indent:
            in_notes, indent = False, -1
        if line.startswith(_COMMENT_MARK):
            comment = line[1:]
            notes.append((found[1] or "") if (found := _NOTES.fullmatch(comment)) else comment)
        elif is_prose and (found := _NOTES.fullmatch(line)) and (":" in line or line[0] == "#"):
            in_notes, listed = True, found[1] and _BULLET.match(line)
            indent = len(line) - len(line.lstrip()) if listed else -1
            notes.append(found[1] or "")
        elif is_prose and (found := _CHART.fullmatch(line)):
            charts.append((number, plain(found[1])))
        elif is_prose and "|" in line and in_table and not _BULLET.match(line):
            tables[-1].append((number, line))
        elif is_prose and (
            line.lstrip()[:1] == "|" or ("|" in line and _DIVIDER.fullmatch(following))
        ):
            tables.append([(number, line)])
            places.append(len(prose))
            prose.append("")
        elif in_notes and not (is_prose and has_image(line)):
            notes.append(line)
        elif is_prose and _IMAGE_LINE.fullmatch(line):
            prose += ["", line, ""]  # It parts the text above it from the text below.
        else:
            prose.append(literal(line) if is_prose else line)
    slide.notes = "\n".join(with_addresses(line.lstrip("> ")) for line in notes).strip()
    parsed = zip(places, map(_table, tables), strict=True)
    made = {at: table for at, table in parsed if table.rows}
    _mark_charts(list(made.values()), charts)
    placed: list[tuple[int, Block]] = [*blocks("\n".join(prose)), *made.items()]
    slide.blocks = [block for _, block in sorted(placed, key=lambda pair: pair[0])]
    return slide


def _mark_charts(tables: list[Table], charts: list[Line]) -> None:
    """Give each `Chart:` line to the next table, or else to the last one before it."""
    for number, words in charts:
        unused = [table for table in tables if table.chart is None]
        if not unused:
            raise Refusal(
                f"Line {number}: `Chart:` needs a Markdown table of its numbers below it."
            )
        target = next((table for table in unused if table.lines[0] > number), unused[-1])
        target.chart = words


def _table(lines: list[Line]) -> Table:
    table = Table([], [])
    for at, (number, line) in enumerate(lines):
        if at < 2 and _DIVIDER.fullmatch(line):
            continue
        _require_no_image(number, line)
        inner = re.sub(r"^\||(?<!\\)\|$", "", line.strip())
        cells = [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", inner)]
        columns = len(table.rows[0]) if table.rows else len(cells)
        if any(cells[columns:]):
            raise Refusal(
                f"Line {number}: this row has {len(cells)} cells, and the table's header has "
                f"{columns}. Add a header, or write a | inside a cell as \\|."
            )
        if any(cells) or not table.rows:
            table.rows.append((cells + [""] * columns)[:columns])
            table.lines.append(number)
    return table


def _merged(parts: list[Slide]) -> list[Slide]:
    """Merge parts into slides. Headings below the slides' level become lines on them."""
    parts = [part for part in parts if part.level or part.blocks or part.notes]
    full = [p.level for p in parts[1:] if p.level > 1 and p.blocks]
    # Under `##` with nothing of its own, two subheadings are columns and more are slides.
    few = sum(p.level > 2 for p in parts) <= 2 * sum(p.level == 2 for p in parts)
    level = 2 if few else min(full, default=2)
    slides: list[Slide] = []
    for part, following in zip_longest(parts, parts[1:]):
        deeper = bool(following and following.level > part.level)
        last = slides[-1] if slides else None
        covered = bool(last and last.level == 1 and len(slides) == 1 and not last.text)
        subtitle = covered and part.level == 2 and not (part.blocks or deeper)
        if last and (part.level > level or subtitle):
            last.blocks += [Paragraph.of(part.title, "plain" if subtitle else "lead"), *part.blocks]
            last.notes = f"{last.notes}\n{part.notes}".strip()
        else:
            part.title = part.title or (last.title if last and not part.level else "")
            slides.append(part)
    sectioned = any(slide.level > 1 for slide in slides)
    for at, slide in enumerate(slides):
        empty = not slide.blocks
        if slide.title and at == 0 and slide.is_bare and (slide.level == 1 or empty or slides[1:]):
            slide.kind = "cover"
        elif empty or (sectioned and 0 < slide.level < level and slide.is_bare):
            slide.kind = "section"
    return slides
