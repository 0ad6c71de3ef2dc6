"""Change a text as a model asks, while keeping its own line ends and indentation."""

import difflib
import re
from collections import Counter

from freehold.errors import Invalid
from freehold.tools.content.reading import lines_of

_LINE_END = re.compile(r"\r\n|\n|\r")
_LINE_NUMBER = re.compile(r"^\d+\t", re.MULTILINE)
_COMPARED_LINES, _SHOWN_LINES = 20_000, 12


def in_style_of(old: str, new: str) -> str:
    """Return a file's new content with the line ends, and the final line end, of the old."""
    if not old or not new:
        return new
    end = _usual_end(old)
    if old.endswith("\n") and not new.endswith("\n"):
        new += "\n"
    if end == "\r\n":
        new = re.sub(r"\r?\n", end, new)
    return new


def edited(text: str, old: str, new: str, path: str) -> str:
    """Replace the one passage that matches `old`, ignoring line ends and indentation."""
    old, new = _LINE_END.sub("\n", old), _LINE_END.sub("\n", new)
    found = _find(text, old, new)
    if not found and all(map(_LINE_NUMBER.match, lines_of(old))):
        # The model copied the line numbers that `read_file` showed it.
        old, new = _LINE_NUMBER.sub("", old), _LINE_NUMBER.sub("", new)
        found = _find(text, old, new) if old else []
    if not found:
        raise Invalid(f"`old` occurs 0 times in {path}. {_closest_passage(text, old)}")
    if len(found) > 1:
        lines = dict.fromkeys(str(text.count("\n", 0, start) + 1) for start, _, _ in found[:5])
        raise Invalid(
            f"`old` occurs {len(found)} times in {path} (line {', '.join(lines)}). "
            "Include more of the text around it."
        )
    start, end, replacement = found[0]
    line_end = _usual_end(text[start:end]) or _usual_end(text) or "\n"
    return text[:start] + replacement.replace("\n", line_end) + text[end:]


def _find(text: str, old: str, new: str) -> list[tuple[int, int, str]]:
    """Return the start, the end and the replacement of each occurrence of `old`."""
    pattern = r"(?:\r\n|\n|\r(?!\n))".join(map(re.escape, old.split("\n")))
    exact = [(*match.span(), new) for match in re.finditer(pattern, text)]
    return exact or _find_lines(text, old, new)


def _find_lines(text: str, old: str, new: str) -> list[tuple[int, int, str]]:
    """Return the same as `_find`, for whole lines that differ only in the space around them."""
    wanted, lines = old.strip("\n").split("\n"), lines_of(text)
    bare, stripped = [line.strip() for line in wanted], [line.strip() for line in lines]
    if not any(bare):
        return []
    found, start = [], 0
    for at, line in enumerate(lines):
        if stripped[at] == bare[0] and stripped[at : at + len(bare)] == bare:
            own = lines[at : at + len(bare)]
            passage = "".join(own)
            if new or not old.endswith("\n"):
                passage = passage.removesuffix("\n").removesuffix("\r")
            body = new.removeprefix("\n") if old.startswith("\n") else new
            body = body.removesuffix("\n") if old.endswith("\n") else body
            found.append((start, start + len(passage), _reindented(body, wanted, own)))
        start += len(line)
    return found


def _reindented(new: str, written: list[str], own: list[str]) -> str:
    """Indent `new` as the file does, given the same lines as the model and the file have them."""
    pairs = [(_indent(w), _indent(o)) for w, o in zip(written, own, strict=True) if w.strip()]
    if all(theirs == ours for theirs, ours in pairs):
        return new
    unchanged = {w: _indent(o) for w, o in zip(written, own, strict=True)}
    levels, lines = dict(reversed(pairs)), []
    for number, line in enumerate(new.split("\n")):
        indent = _indent(line)
        if line in unchanged:
            indent = unchanged[line]
        elif new.count("\n") + 1 == len(written) and indent == _indent(written[number]):
            indent = _indent(own[number])
        else:
            nearest = max(levels, key=lambda level: (indent.startswith(level), len(level)))
            deeper = indent[len(nearest) :]
            base = levels[nearest][: max(0, len(levels[nearest]) + len(indent) - len(nearest))]
            indent = base + (re.sub(" {1,4}", "\t", deeper) if "\t" in base else deeper)
        lines.append(indent + line.lstrip(" \t") if line.strip() else "")
    return "\n".join(lines)


def _closest_passage(text: str, old: str) -> str:
    """Show the lines that are most like `old`."""
    lines, wanted = lines_of(text)[:_COMPARED_LINES], lines_of(old.strip())[:_SHOWN_LINES]
    bare, scores = [line.strip()[:200] for line in lines], Counter[int]()
    for place, line in enumerate(wanted):
        line = line.strip()[:200]
        for close in set(difflib.get_close_matches(line, set(bare), 3, 0.4) if line else ()):
            likeness = difflib.SequenceMatcher(None, line, close).ratio()
            for at in (at for at, other in enumerate(bare) if other == close):
                scores[max(0, at - place)] += round(likeness * len(line))
    if not scores:
        return "Read the file, and copy `old` from it."
    first = scores.most_common(1)[0][0]
    passage = _LINE_END.sub("\n", "".join(lines[first : first + len(wanted)]))[:1200].rstrip()
    return f"Copy `old` from the closest passage, at line {first + 1}:\n{passage}"


def _usual_end(text: str) -> str | None:
    return next((end for end, _ in Counter(_LINE_END.findall(text)).most_common(1)), None)


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]
