"""Policy in Cedar: the shipped rules and the operator's."""

import hashlib
import json
from pathlib import Path
from typing import Any

import cedarpy

from freehold.errors import FreeholdError
from freehold.home import read_text
from freehold.policy.ruling import Proposal, Ruling

Rules = dict[str, dict[str, Any]]

_FOLDER = Path(__file__).parent


class CedarPolicy:
    """A `forbid` marked `@approval` asks a person. Any other denies, as does no permit."""

    def __init__(self, home: Path) -> None:
        self._rules = _load(home)
        self.digest = hashlib.sha256(json.dumps(self._rules, sort_keys=True).encode()).hexdigest()
        asking = {name: rule for name, rule in self._rules.items() if _asks(rule)}
        self._asking = _compile(asking)
        self._binding = _compile({n: rule for n, rule in self._rules.items() if n not in asking})

    def decide(self, proposal: Proposal) -> Ruling:
        request, entities = _request(proposal)
        binding = cedarpy.is_authorized(request, self._binding, entities)
        asking = cedarpy.is_authorized(request, self._asking, entities)
        # Cedar skips a rule that fails, which would turn a broken forbid into an allow.
        if errors := binding.diagnostics.errors + asking.diagnostics.errors:
            return Ruling("deny", ["error"], f"The policy could not be evaluated: {errors[0]}")
        deciding = sorted(binding.diagnostics.reasons)
        if not binding.allowed:
            if not deciding:
                return Ruling("deny", ["default"], "No rule permits it for this account.")
            return Ruling("deny", deciding, self._explain(deciding, "reason", "forbids it"))
        if asked := sorted(asking.diagnostics.reasons):
            return Ruling("needs_approval", asked, self._explain(asked, "approval", "asks for it"))
        return Ruling("allow", deciding)

    def _explain(self, names: list[str], annotation: str, otherwise: str) -> str:
        return " ".join(
            _notes(self._rules[name]).get(annotation) or f"The rule {name} {otherwise}."
            for name in names
        )


def _load(home: Path) -> Rules:
    rules = dict(_parse(_FOLDER / "default.cedar"))
    replaceable = {name for name, rule in rules.items() if "fixed" not in _notes(rule)}
    for path in sorted(home.glob("policies/[!.]*.cedar")):
        for name, rule in _parse(path):
            if name in rules and name not in replaceable:
                raise FreeholdError(f'{path}: the @id "{name}" belongs to a fixed or earlier rule.')
            replaceable.discard(name)
            rules[name] = rule
    return rules


def _parse(path: Path) -> list[tuple[str, dict[str, Any]]]:
    text = read_text(path)
    try:
        parsed = json.loads(cedarpy.policies_to_json_str(text))
    except ValueError as error:
        raise FreeholdError(f"{path} is not valid Cedar: {error}") from error
    checked = cedarpy.validate_policies(text, read_text(_FOLDER / "schema.cedarschema"))
    if not checked.validation_passed:
        raise FreeholdError(f"{path}: {checked.errors[0].error}")
    if parsed["templates"]:
        raise FreeholdError(f"{path}: a rule with ?principal or ?resource would never apply.")
    rules = parsed["staticPolicies"]
    if any(_asks(rule) and rule["effect"] != "forbid" for rule in rules.values()):
        raise FreeholdError(f"{path}: @approval goes on a forbid, not on a permit.")
    return [(_notes(rule).get("id") or f"{path.stem}.{n}", rule) for n, rule in rules.items()]


def _notes(rule: dict[str, Any]) -> dict[str, str | None]:
    return rule.get("annotations") or {}


def _asks(rule: dict[str, Any]) -> bool:
    return "approval" in _notes(rule)


def _compile(rules: Rules) -> cedarpy.PolicySet:
    document = {"staticPolicies": rules, "templates": {}, "templateLinks": []}
    return cedarpy.PolicySet.from_json_str(json.dumps(document))


def _request(proposal: Proposal) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    user = {"type": "User", "id": proposal.owner}
    groups = [{"type": "Group", "id": group} for group in proposal.groups]
    context = {
        "grants": list(proposal.grants),
        "needs": list(proposal.needs),
        "agent": proposal.agent,
        "origin": proposal.origin,
        "effect": proposal.effect,
        "data_class": proposal.labels.data_class,
        "untrusted": proposal.labels.untrusted,
        "repeat": proposal.repeat,
        # Cedar has neither floats nor nulls, and its schema names only strings and booleans.
        "arguments": {k: v for k, v in proposal.arguments.items() if isinstance(v, str | bool)},
    }
    request = {
        "principal": user,
        "action": {"type": "Action", "id": "call"},
        "resource": {"type": "Tool", "id": proposal.tool},
        "context": context,
    }
    return request, [{"uid": user, "attrs": {}, "parents": groups}]
