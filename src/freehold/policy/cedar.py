"""Combine the central rules, the page's and each agent's. Cedar says which apply."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import cedarpy

from freehold.errors import Invalid
from freehold.policy import page
from freehold.policy.central import central_rules
from freehold.policy.rules import Rule, parse
from freehold.policy.ruling import Bounds, Outcome, Proposal, Ruling
from freehold.policy.schema import request_for


class _RuleSet:
    """Rules that are all permits or all forbids, so that Cedar names each one that applies."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = {f"policy{number}": rule for number, rule in enumerate(rules)}
        self._compiled = cedarpy.PolicySet.from_str("\n".join(rule.text for rule in rules))

    def applying(self, proposal: Proposal) -> list[Rule]:
        request, entities = request_for(proposal)
        found = cedarpy.is_authorized(request, self._compiled, entities).diagnostics
        # Cedar skips a rule that fails, which would turn a broken forbid into an allow.
        if found.errors:
            raise Invalid(found.errors[0])
        return [rule for key, rule in self._rules.items() if key in found.reasons]


class Rulebook:
    def __init__(
        self, files: Mapping[str, str], agents: Mapping[str, str], saved: Mapping[str, str] = {}
    ) -> None:
        """Each has texts by name: the operator's files, the agents' rules, the page's policies."""
        of_files = central_rules(files)
        #: The page's rules, and the faults of its policies.
        self.of_page, self.faults = page.rules_in_force(saved)
        #: The rules for every agent. The operator's come last, and so have the last word.
        self.central = [*self.of_page, *of_files]
        self._page_may_waive = {*page.waivable(of_files)}
        self.of_agents = {name: rules_of_agent(name, text) for name, text in agents.items()}
        texts = [
            [(r.name, r.text) for r in rules]
            for rules in (self.central, *self.of_agents.values())
            if rules
        ]
        self.digest = hashlib.sha256(json.dumps(texts).encode()).hexdigest()
        self._sets = [
            _RuleSet([rule for rule in self.central if rule.tree["effect"] == effect])
            for effect in ("permit", "forbid")
        ]
        self._own_sets = {name: _RuleSet(rules) for name, rules in self.of_agents.items() if rules}

    @property
    def rules(self) -> list[Rule]:
        return [*self.central, *(rule for own in self.of_agents.values() for rule in own)]

    def decide(self, proposal: Proposal) -> Ruling:
        """Rule on a call. A subagent's call must also pass as a call of each agent above it."""
        agents = dict.fromkeys([proposal.agent, *proposal.lineage])
        try:
            each = [self._applying(proposal.model_copy(update={"agent": a})) for a in agents]
        except Invalid as error:
            reason = f"The policy could not be evaluated: {error}"
            return Ruling("deny", ["error"], self.digest, reason)
        permitted = all(any(rule.kind == "allow" for rule in rules) for rules in each)
        found = {id(r): r for rules in each for r in rules if permitted or r.kind != "allow"}
        # The central rules come last, so that their constraints have the last word.
        return self._rule(proposal, sorted(found.values(), key=self.central.__contains__))

    def _applying(self, proposal: Proposal) -> list[Rule]:
        central = [rule for found in self._sets for rule in found.applying(proposal)]
        waived = {
            name
            for rule in central
            for name in rule.waived
            if name in self._page_may_waive or rule not in self.of_page
        }
        own = self._own_sets.get(proposal.agent)
        return [
            *(own.applying(proposal) if own else ()),
            *(_schedule_set(proposal.rules).applying(proposal) if proposal.rules else ()),
            *(r for r in central if r.name not in waived),
        ]

    def _rule(self, proposal: Proposal, applying: list[Rule]) -> Ruling:
        def of(*kinds: str) -> list[Rule]:
            return [rule for rule in applying if rule.kind in kinds]

        def ruling(outcome: Outcome, rules: list[Rule], **more: Any) -> Ruling:
            reason = " ".join(rule.reason for rule in rules if rule.kind == outcome)
            return Ruling(outcome, sorted(r.name for r in rules), self.digest, reason, **more)

        if of("deny"):
            return ruling("deny", of("deny"))
        if not of("allow"):
            return Ruling("deny", ["default"], self.digest, "No rule permits it for this account.")
        if of("record_only"):
            return ruling("record_only", of("record_only"))
        constraints, arguments = [rule.constraint for rule in of("constrain")], proposal.arguments
        try:
            for constraint in constraints:
                arguments = constraint.apply(arguments, proposal)
        except Invalid as error:
            return Ruling("deny", [rule.name for rule in of("constrain")], self.digest, str(error))
        bounds = Bounds(
            min((c.seconds for c in constraints if c.seconds), default=None),
            min((c.characters for c in constraints if c.characters), default=None),
            [rule.annotations["redact"] for rule in of("redact")],
        )
        if arguments != proposal.arguments:
            return ruling("constrain", of("constrain"), narrowed=arguments, bounds=bounds)
        if asking := of("needs_approval"):
            always_asks = any(rule.fixed for rule in asking)
            return ruling("needs_approval", asking, bounds=bounds, always_asks=always_asks)
        if bounds.seconds or bounds.characters:
            return ruling("constrain", of("constrain", "redact"), bounds=bounds)
        if bounds.redactions:
            return ruling("redact", of("redact"), bounds=bounds)
        return ruling("allow", of("allow", "waiver"))


@lru_cache(maxsize=256)
def _schedule_set(text: str) -> _RuleSet:
    return _RuleSet(rules_of_schedule(text))


@lru_cache(maxsize=256)
def rules_of_schedule(text: str) -> Sequence[Rule]:
    return _narrowing_rules("the schedule", "schedule", text)


@lru_cache(maxsize=256)
def rules_of_agent(name: str, text: str) -> Sequence[Rule]:
    return _narrowing_rules(f"the agent {name}", name, text)


def _narrowing_rules(whose: str, prefix: str, text: str) -> list[Rule]:
    rules = []
    for rule in parse(f"The rules of {whose}", text):
        if rule.tree["effect"] == "permit":
            raise rule.fault("these rules can only narrow, so each is a forbid", "permit")
        if rule.rewrites_arguments:
            raise rule.fault("these rules can only narrow, so they cannot set or drop")
        # With the prefix, its name cannot pass for a central rule's.
        rules.append(rule.named(f"{prefix}/{rule.annotations.get('id') or rule.line}"))
    return rules
