"""The policies that are saved on the page. They cannot weaken the operator's files.

Their rules can forbid, and can waive a shipped rule that asks. They cannot permit a call, replace
a rule, or rewrite arguments, by which an admin could run a command as somebody else.
"""

import json
from collections.abc import Collection, Mapping
from functools import lru_cache

from freehold.errors import Invalid
from freehold.policy.central import SHIPPED, central_rules
from freehold.policy.rules import Rule, parse

#: The names of their rules begin with this, so that none can pass for one of the operator's.
PREFIX = "page/"
MAX_POLICIES = 100


def rules_in_force(policies: Mapping[str, str]) -> tuple[list[Rule], list[str]]:
    """Return the rules, and the faults. A policy that has a fault denies every call."""
    rules, faults = list[Rule](), []
    for name, text in sorted(policies.items()):
        try:
            rules += _rules_of(name, text)
        except Invalid as error:
            faults.append(f"{error} Every call is denied until it is mended under Admin > Policy.")
            reason = json.dumps(f"The policy {name} has an error.")
            [denial] = parse(name, f"@reason({reason}) forbid (principal, action, resource);")
            rules.append(denial.named(f"{PREFIX}{name}"))
    return rules, faults


def waivable(central: Collection[Rule]) -> list[str]:
    """Return the shipped rules that ask, but for those that the operator's files replace."""
    return [rule.name for rule in central if rule.is_waivable and rule.file == SHIPPED]


def require_valid(
    files: Mapping[str, str], policies: Mapping[str, str], edited: Collection[str]
) -> None:
    """Raise the first fault of an edited policy, with its line."""
    if len(policies) > MAX_POLICIES:
        raise Invalid(f"That is past the limit of {MAX_POLICIES} policies.")
    central = central_rules(files)
    others, _ = rules_in_force({n: text for n, text in policies.items() if n not in edited})
    taken = {rule.name for rule in others}
    for name in edited:
        if name == SHIPPED:
            raise Invalid(f"A policy cannot be named {SHIPPED}.")
        for rule in _rules_of(name, policies[name]):
            _check(rule, central, taken)
            taken.add(rule.name)


def _check(rule: Rule, central: list[Rule], taken: Collection[str]) -> None:
    own_name = rule.name.removeprefix(PREFIX)
    if rule.name in taken:
        raise rule.fault(f'the @id "{own_name}" belongs to an earlier rule', "@id")
    if any(other.name == own_name and other.file == SHIPPED for other in central):
        fault = f'only a file can replace the rule "{own_name}". Choose another @id'
        raise rule.fault(fault, "@id")
    if unknown := {*rule.waived} - {*waivable(central)}:
        choices = ", ".join(waivable(central)) or "no rule"
        raise rule.fault(f"on the page, @waives takes {choices}, and not {min(unknown)}", "@waives")


@lru_cache(maxsize=2 * MAX_POLICIES)
def _rules_of(name: str, text: str) -> tuple[Rule, ...]:
    rules = parse(name, text)
    for rule in rules:
        if rule.kind == "allow":
            fault = (
                "on the page, a permit needs @waives. To allow a tool, give its grant to a group"
            )
            raise rule.fault(fault, "permit")
        if rule.rewrites_arguments:
            raise rule.fault("only a file can set or drop arguments", "@constrain")
    return tuple(rule.named(PREFIX + rule.name) for rule in rules)
