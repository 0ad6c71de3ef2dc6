"""Convert the equations of Equation Editor 3 (MTEF version 3) to LaTeX."""

import io

_END, _LINE, _CHARACTER, _TEMPLATE, _PILE, _FONT, _SIZE = 0, 1, 2, 3, 4, 8, 9
_SIZE_MARKS = range(10, 15)
_NUDGED, _RULED, _EMBELLISHED, _EMPTY, _SPACED = 8, 2, 2, 1, 4
_MARKER_FONT = 128 + 24
_FENCES = {
    0: (r"\langle ", r"\rangle "),
    1: ("(", ")"),
    2: (r"\{", r"\}"),
    3: ("[", "]"),
    4: ("|", "|"),
    5: (r"\|", r"\|"),
}
_ROOT, _SCRIPT, _LIMIT = 13, 15, 39
_FRACTIONS, _OWN_OPERATORS = (14, 41), (42, 43)
_BARS = {16: "underline", 17: "overline"}
_OPERATORS = {21: "int", 22: "iint", 23: "iiint", 29: "sum", 30: "sum", 31: "prod", 32: "prod"}


class _Unknown(Exception):
    """The equation has an unknown construct, so it is reported as unread and not given in part."""


def tex_of(native: bytes) -> str:
    """Return an empty string for a later version, or for a matrix or another rare construct."""
    data = io.BytesIO(native[int.from_bytes(native[:2], "little") :])
    try:
        return "".join(_objects(data)).strip() if data.read(5)[:1] == b"\3" else ""
    except (_Unknown, IndexError, RecursionError):
        return ""


def _objects(data: io.BytesIO) -> list[str]:
    found = []
    while (tag := int.from_bytes(data.read(1))) & 15 != _END:
        options, kind = divmod(tag, 16)
        if options & _NUDGED and data.read(2) == b"\x80\x80":
            data.read(4)
        if kind == _LINE and not options & _RULED:
            data.read(2 if options & _SPACED else 0)
            found.append("" if options & _EMPTY else "".join(_objects(data)))
        elif kind == _CHARACTER and not options & _EMBELLISHED:
            font, letter = data.read(1)[0], data.read(2).decode("utf-16-le", "replace")
            found.append(" " if font == _MARKER_FONT else letter)
        elif kind == _TEMPLATE:
            selector, variation = data.read(1)[0], data.read(2)[0]
            found.append(_template(selector, variation, [*_objects(data), "", ""]))
        elif kind == _PILE and not options & _RULED:
            data.read(2)
            found.append(r" \\ ".join(_objects(data)))
        elif kind == _FONT:
            data.read(2)
            while data.read(1)[0]:
                pass
        elif kind == _SIZE:
            data.read({100: 3, 101: 2}.get(data.read(1)[0], 1))
        elif kind not in _SIZE_MARKS:
            raise _Unknown
    return found


def _template(selector: int, variation: int, slots: list[str]) -> str:
    def scripts(below: str, above: str) -> str:
        return (below and f"_{{{below}}}") + (above and f"^{{{above}}}")

    if selector in _FENCES:
        left, right = _FENCES[selector]
        return ("" if variation == 2 else left) + slots[0] + ("" if variation == 1 else right)
    if selector in _OPERATORS:
        return f"\\{_OPERATORS[selector]}{scripts(slots[1], slots[2])} {slots[0]}"
    if selector in _OWN_OPERATORS:
        return f"{slots[3]}{scripts(slots[1], slots[2])} {slots[0]}"
    if selector in _BARS:
        return f"\\{_BARS[selector]}{{{slots[0]}}}"
    if selector == _ROOT:
        return f"\\sqrt{slots[1] and f'[{slots[1]}]'}{{{slots[0]}}}"
    if selector in _FRACTIONS:
        return f"\\frac{{{slots[0]}}}{{{slots[1]}}}"
    if selector == _SCRIPT:
        return scripts(slots[0], slots[1])
    if selector == _LIMIT:
        return slots[0] + scripts(slots[1], slots[2])
    raise _Unknown
