"""Convert right-to-left text between the order in which it is drawn and its reading order."""

import re

_RIGHT = "\u0590-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
FROM_RIGHT = re.compile(f"[{_RIGHT}]")

_LETTER = rf"[^\W\d_{_RIGHT}]"
_FROM_LEFT = re.compile(_LETTER)
_PHRASE = rf"\d*{_LETTER}(?:[^{_RIGHT}]*{_LETTER})?(?:[-./: ]?\d)*"
#: What keeps its direction inside a right-to-left line: numbers, and phrases in other scripts.
#: Unicode counts a sign or a hyphen as part of a number in Hebrew, and not in Arabic.
_LEFT_RUN_IN_HEBREW = re.compile(rf"{_PHRASE}|[%$€£]?\d+(?:[-+.,:/]\d+)*[%$€£]?")
_LEFT_RUN_IN_ARABIC = re.compile(rf"{_PHRASE}|\d+(?:[.,:/\u066b\u066c]\d+)*")
_HEBREW = re.compile("[\u05d0-\u05ea]")
_RIGHT_RUN = re.compile(rf"[{_RIGHT}](?:(?:(?!{_LETTER}).)*[{_RIGHT}])?")


def is_from_right(text: str) -> bool:
    return bool(FROM_RIGHT.search(text)) and (
        len(FROM_RIGHT.findall(text)) > len(_FROM_LEFT.findall(text))
    )


def reordered(line: str, from_right: bool = False) -> str:
    """Turn either order into the other. `from_right` is the direction of the text around it."""
    if not FROM_RIGHT.search(line):
        return line
    if from_right or is_from_right(line):
        return _reversed(line)
    return _RIGHT_RUN.sub(lambda run: _reversed(run[0]), line)


def _reversed(text: str) -> str:
    pieces, at = [], 0
    left_runs = _LEFT_RUN_IN_HEBREW if _HEBREW.search(text) else _LEFT_RUN_IN_ARABIC
    for run in left_runs.finditer(text):
        pieces += [text[at : run.start()][::-1], run[0]]
        at = run.end()
    text = "".join(reversed([*pieces, text[at:][::-1]]))
    # Some programs store a bracket's shape and others its meaning, so only the pairing tells.
    for opening, closing in ("()", "[]"):
        if 0 <= text.find(closing) < text.find(opening):
            text = text.translate(str.maketrans(opening + closing, closing + opening))
    return text
