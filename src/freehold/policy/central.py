"""The shipped rules, together with those of the operator's files."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from freehold.home import read_text
from freehold.policy.rules import Rule, parse

SHIPPED = "shipped"


def central_rules(files: Mapping[str, str]) -> list[Rule]:
    return [*_central_rules(tuple(sorted(files.items())))]


@lru_cache(maxsize=4)
def _central_rules(files: tuple[tuple[str, str], ...]) -> tuple[Rule, ...]:
    shipped = parse(SHIPPED, read_text(Path(__file__).with_name("default.cedar")))
    rules = {rule.name: rule for rule in shipped}
    for file, text in files:
        for rule in parse(file, text):
            if (earlier := rules.get(rule.name)) and (earlier.fixed or earlier.file != SHIPPED):
                raise rule.fault(f'the @id "{rule.name}" belongs to a fixed or earlier rule', "@id")
            rules[rule.name] = rule
    waivable = [name for name, rule in rules.items() if rule.is_waivable]
    for rule in rules.values():
        if unknown := {*rule.waived} - {*waivable}:
            name = min(unknown)
            raise rule.fault(f"@waives takes {', '.join(waivable)}, and not {name}", "@waives")
    return tuple(rules.values())
