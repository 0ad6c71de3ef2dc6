"""Parse and check Cedar rules. Cedar's own errors name no line, so each is read alone."""

import bisect
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath
from typing import Any, Literal

import cedarpy

from freehold.errors import Invalid
from freehold.policy.constraints import Constraint
from freehold.policy.ruling import Outcome
from freehold.policy.schema import Node, schema_for

MAX_CHARACTERS = 500_000
# Cedar's parser recurses on both, and would take the process down with it.
MAX_NESTING = 24
MAX_OPERATORS = 300

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"?|//[^\n]*|&&|\|\||\w+|\S', re.DOTALL)
_OPERATORS = {"&&", "||", "+", "-", "*", ".", "[", "if"}
_OUTCOMES: dict[str, Outcome] = {
    "approval": "needs_approval",
    "constrain": "constrain",
    "redact": "redact",
    "record_only": "record_only",
}
_CONTENT_FACTS = ("arguments", "domains")
_ANNOTATIONS = {"id", "reason", "fixed", "waives", *_OUTCOMES}


@dataclass(frozen=True)
class Rule:
    file: str
    line: int
    text: str
    tree: Node

    @cached_property
    def annotations(self) -> dict[str, str]:
        return {name: text or "" for name, text in (self.tree.get("annotations") or {}).items()}

    @property
    def name(self) -> str:
        return self.annotations.get("id") or f"{PurePath(self.file).stem}:{self.line}"

    @cached_property
    def kind(self) -> Outcome | Literal["waiver"]:
        if self.tree["effect"] == "permit":
            return "waiver" if "waives" in self.annotations else "allow"
        return next((_OUTCOMES[name] for name in self.annotations if name in _OUTCOMES), "deny")

    @property
    def fixed(self) -> bool:
        return "fixed" in self.annotations

    @property
    def is_waivable(self) -> bool:
        return self.kind == "needs_approval" and not self.fixed

    @property
    def rewrites_arguments(self) -> bool:
        return self.kind == "constrain" and bool(self.constraint.set or self.constraint.drop)

    @property
    def waived(self) -> list[str]:
        return self.annotations.get("waives", "").replace(",", " ").split()

    @property
    def reads_content(self) -> bool:
        """Whether the rule's effect depends on what a call's arguments say."""
        if self.rewrites_arguments or (self.kind == "constrain" and self.constraint.max):
            return True
        return _reads_content(self.tree["conditions"])

    @cached_property
    def constraint(self) -> Constraint:
        return Constraint.parse(self.annotations["constrain"])

    @property
    def reason(self) -> str:
        for name in ("reason", "approval", "record_only"):
            if text := self.annotations.get(name):
                return text
        verb = "asks for" if self.kind == "needs_approval" else "stops"
        return f"The rule {self.name} {verb} it."

    def named(self, name: str) -> "Rule":
        return replace(self, tree=self.tree | {"annotations": self.annotations | {"id": name}})

    def fault(self, message: str, word: str = "") -> Invalid:
        return _fault(self.file, self._line_of(word), message)

    def place_of(self, word: str) -> str:
        return f"{self.file}, line {self._line_of(word)}"

    def _line_of(self, word: str) -> int:
        """Return the line that has `word`, or else the rule's first."""
        at = max(0, self.text.rfind(word)) if word else 0
        return self.line + self.text.count("\n", 0, at)


def _reads_content(node: object) -> bool:
    """Return whether an expression uses the context for more than facts that hold no content."""
    match node:
        case {"left": {"Var": "context"}, "attr": str(fact)}:
            return fact in _CONTENT_FACTS
        case {"Var": "context"}:
            return True
        case dict():
            return any(map(_reads_content, node.values()))
        case list():
            return any(map(_reads_content, node))
    return False


def parse(file: str, text: str) -> list[Rule]:
    if len(text) > MAX_CHARACTERS:
        raise Invalid(f"{file} is over the limit of {MAX_CHARACTERS} characters.")
    return [_read(file, line, statement) for line, statement in _statements(file, text)]


def _fault(file: str, line: int, message: str) -> Invalid:
    return Invalid(f"{file}, line {line}: {message.rstrip('.')}.")


def _statements(file: str, text: str) -> Iterator[tuple[int, str]]:
    line, start, counted, depth, operators = 1, None, 0, 0, 0
    for token in _TOKEN.finditer(text):
        if token[0].startswith("//"):
            continue
        if start is None:
            line += text.count("\n", counted, token.start())
            start, counted, depth, operators = token.start(), token.start(), 0, 0
        if token[0] in "([{":
            depth += 1
        elif token[0] in ")]}":
            depth -= 1
        if token[0] in _OPERATORS:
            operators += 1
        if depth > MAX_NESTING or operators > MAX_OPERATORS:
            limits = f"{MAX_NESTING} levels or {MAX_OPERATORS} operators"
            raise _fault(file, line, f"the rule has over {limits}. Split it, or use a set")
        if token[0] == ";":
            yield line, text[start : token.end()]
            start = None
    if start is not None:
        yield line, text[start:].rstrip()


def _read(file: str, line: int, text: str) -> Rule:
    try:
        parsed = json.loads(cedarpy.policies_to_json_str(text))
    except ValueError as error:
        hint = ". A rule ends with a semicolon" if not text.endswith(";") else ""
        line += _first_bad_line(text)
        raise _fault(file, line, f"not valid Cedar: {error}{hint}") from error
    if parsed["templates"]:
        raise _fault(file, line, "a rule with ?principal or ?resource would never apply")
    rule = Rule(file, line, text, *parsed["staticPolicies"].values())
    _check_annotations(rule)
    checked = cedarpy.validate_policies(text, json.dumps(schema_for(rule.tree)))
    if not checked.validation_passed:
        message = checked.errors[0].error.removeprefix("for policy `policy0`, ")
        named = re.search(r"`([^`]+)`", message)
        hint = ". Test for it first, with has" if "optional attribute" in message else ""
        raise rule.fault(message + hint, named[1] if named else "")
    return rule


def _first_bad_line(text: str) -> int:
    """Find the line of a syntax error. The lines before it fail only for ending early."""
    lines = text.split("\n")

    def is_wrong(count: int) -> bool:
        try:
            cedarpy.policies_to_json_str("\n".join(lines[: count + 1]))
        except ValueError as error:
            return "end of input" not in str(error)
        return False

    return bisect.bisect_left(range(len(lines) - 1), True, key=is_wrong)


def _check_annotations(rule: Rule) -> None:
    marks = [name for name in rule.annotations if name in _OUTCOMES]
    permits = rule.tree["effect"] == "permit"
    if unknown := rule.annotations.keys() - _ANNOTATIONS:
        name, known = min(unknown), ", @".join(sorted(_ANNOTATIONS))
        raise rule.fault(f"there is no @{name}. Use @{known}", f"@{name}")
    if marks and permits:
        raise rule.fault(f"@{marks[0]} goes on a forbid, not on a permit", f"@{marks[0]}")
    if len(marks) > 1:
        raise rule.fault(f"@{marks[0]} and @{marks[1]} need a rule each", f"@{marks[1]}")
    if "waives" in rule.annotations and not (permits and rule.waived):
        raise rule.fault("@waives goes on a permit, and names a rule that asks", "@waives")
    try:
        if rule.kind == "constrain":
            Constraint.parse(rule.annotations["constrain"])
        if rule.kind == "redact" and re.compile(rule.annotations["redact"]).fullmatch(""):
            raise Invalid("@redact needs a pattern that takes at least one character")
    except (Invalid, re.error, OverflowError, RecursionError) as error:
        raise rule.fault(str(error), f"@{marks[0]}") from error


@dataclass(frozen=True)
class Mention:
    #: Where a person can find the name, such as a file and a line.
    place: str
    name: str
    kind: Literal["Tool", "Server"] = "Tool"
    #: A call can use the simplified name that models are given. A rule cannot.
    is_a_call: bool = False


def mentions_in(rules: Iterable[Rule]) -> list[Mention]:
    found = (
        Mention(rule.place_of(f'"{name}"'), name, kind)
        for rule in rules
        for kind, name in _entities([rule.tree["resource"], rule.tree["conditions"]])
    )
    return list(dict.fromkeys(found))


def _entities(node: Any) -> Iterator[tuple[Any, str]]:
    match node:
        case {"type": "Tool" | "Server" as kind, "id": str(name)}:
            yield kind, name
        case dict():
            yield from _entities(list(node.values()))
        case list():
            for inner in node:
                yield from _entities(inner)
