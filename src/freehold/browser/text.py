"""Write a page as text, in parts that fit a model's budget."""

import textwrap

from freehold.browser.pages import View
from freehold.errors import Invalid
from freehold.models import tokens

# The gateway cuts the middle out of a result that is much longer.
_MAX_CHARACTERS = 14_000
_WIDTH = 600
_FRAME_TOKENS, _MIN_TOKENS = 300, 200


def page_text(view: View, before: View | None, part: int, room: int) -> str:
    """Return one part of a page, or only its new lines if it is mostly the same as `before`."""
    head = [
        f"Page: {view.url[:_WIDTH]} {view.title}",
        *(f"[{note[:_WIDTH]}]" for note in view.notes),
    ]
    budget = max(room - _FRAME_TOKENS, _MIN_TOKENS)
    if before and before.url == view.url:
        old, new = {*before.lines}, {*view.lines}
        added, gone = [line for line in view.lines if line not in old], len(old - new)
        is_mostly_the_same = max(len(added), gone) <= len(new) / 2
        if is_mostly_the_same and len(new_parts := _split(added, budget)) == 1:
            lost = [f"[Lines that are gone or replaced: {gone}.]"] if gone else []
            body = ["New on the page:", *new_parts[0]] if added else ["Nothing is new on the page."]
            return "\n".join([*head, *body, *lost])
    parts = _split(view.lines, budget)
    if part > len(parts):
        raise Invalid(f"The page's last part is {len(parts)}.")
    more = f"[Part {part} of {len(parts)}. For more: snapshot with part={part + 1}]"
    return "\n".join([*head, *parts[part - 1], *([more] if part < len(parts) else [])])


def _split(lines: list[str], budget: int) -> list[list[str]]:
    parts: list[list[str]] = [[]]
    spent = characters = 0
    for whole in lines:
        is_long = len(whole) > _WIDTH
        for line in textwrap.wrap(whole, _WIDTH, break_on_hyphens=False) if is_long else [whole]:
            cost = tokens.estimate(line) + 1
            if parts[-1] and (spent + cost > budget or characters + len(line) > _MAX_CHARACTERS):
                parts.append([])
                spent = characters = 0
            parts[-1].append(line)
            spent, characters = spent + cost, characters + len(line) + 1
    return parts
