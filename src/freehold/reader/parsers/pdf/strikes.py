"""Mark text that a drawn line strikes out, such as an old price, as Markdown does."""

from bisect import bisect
from collections.abc import Callable, Sequence

from ..pagetext.words import STRUCK, Box, Word, box_of


def mark(words: Sequence[Word], rules: Sequence[Box], letters: Callable[[Word], list[Box]]) -> None:
    """Change the words in place. `letters` gives the place of each character of a word."""
    for angle in {word.angle for word in words if rules and not word.angle % 90}:
        upright = sorted((word for word in words if word.angle == angle), key=_level)
        levels = [_level(word) for word in upright]
        reach = 0.15 * max(word.box.height for word in upright)
        crossed: dict[int, tuple[Word, list[Box]]] = {}
        for rule in (rule.rotated(angle) for rule in rules):
            y = rule.centre[1]
            near = upright[bisect(levels, y - reach) : bisect(levels, y + reach)]
            for word in _struck_by(rule, near):
                crossed.setdefault(id(word), (word, []))[1].append(rule)
        for word, lines in crossed.values():
            middles = [box.centre[0] for box in letters(word)]
            under = [at for at, x in enumerate(middles) if any(r.left < x < r.right for r in lines)]
            if under:
                text, start, end = word.text, under[0], under[-1] + 1
                if any(map(str.isalnum, text[start:end])):
                    word.text = STRUCK.join((text[:start], text[start:end], text[end:]))


def _level(word: Word) -> float:
    """Return the height at which programs strike text out, halfway up its small letters."""
    return word.box.top + 0.52 * word.box.height


def _struck_by(rule: Box, near: Sequence[Word]) -> list[Word]:
    """Return the words that a line strikes out. Other lines do not end where the text does."""
    words = [
        word
        for word in near
        if rule.left < word.box.right
        and word.box.left < rule.right
        and abs(rule.centre[1] - _level(word)) < 0.15 * word.box.height
        and rule.height < 0.25 * word.box.height < rule.width
    ]
    if not words:
        return []
    box = box_of(words)
    return words if max(box.left - rule.left, rule.right - box.right) < box.height else []
