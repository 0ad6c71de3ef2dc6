"""Check text against one of Freehold's llama.cpp grammars, by making a regular expression of it."""

import json
import re

_PART = re.compile(r'"(?:[^"\\]|\\.)*"|\[(?:[^\]\\]|\\.)*\]|\{[\d,]+\}|[a-z]+|\S')
_SECONDS = 2


class Matcher:
    def __init__(self, grammar: str) -> None:
        import regex  # Unlike `re`, it has recursion, and can tell that a match is unfinished.

        rules = (line.partition(" ::= ") for line in grammar.split("\n") if line)
        defined = "".join(f"(?P<{name}>{_expression(rule)})" for name, _, rule in rules)
        self._pattern = regex.compile(f"(?(DEFINE){defined})(?&root)", regex.DOTALL)
        self._alphabet = sorted({*grammar, *map(chr, range(32, 127))})

    def allows(self, start: str) -> bool:
        """Return whether a text that the grammar allows can begin like this."""
        return self._pattern.fullmatch(start, partial=True, timeout=_SECONDS) is not None

    def is_complete(self, text: str) -> bool:
        return self._pattern.fullmatch(text, timeout=_SECONDS) is not None

    def allowed_part(self, start: str, more: str) -> str:
        """Return as much of `more` as may follow `start`."""
        while more and not self.allows(start + more):
            more = more[:-1]
        return more

    def forced(self, start: str) -> str:
        """Return what must follow `start`, up to the place where there is a choice again."""
        text = start
        while not self.is_complete(text):
            possible = [letter for letter in self._alphabet if self.allows(text + letter)]
            if len(possible) != 1:
                break
            text += possible[0]
        return text.removeprefix(start)


def _expression(rule: str) -> str:
    return "".join(map(_translated, _PART.findall(rule)))


def _translated(part: str) -> str:
    if part.startswith('"'):
        return f"(?:{re.escape(json.loads(part))})"
    if part.isalpha():
        return f"(?&{part})"
    return "(?:" if part == "(" else part
