"""Rules in plain words, made from what they do and not from what their comments say."""

import json
from typing import Any

from pydantic import BaseModel

from freehold.policy.cedar import Rulebook
from freehold.policy.rules import Rule
from freehold.policy.schema import Node, path_of

_NOUNS = {
    "grants": "the person's grants",
    "needs": "the grants that the tool needs",
    "origin": "the way in",
    "data_class": "the chat's class",
    "server_class": "the tool server's class",
    "typed": "the arguments that the owner typed",
    "composed": "the arguments that the model composed",
    "composed_addresses": "the addresses that the model composed",
    "destinations": "the destinations",
    "domains": "the destinations' domains",
    "principal": "the person",
    "resource": "the tool",
}
_FLAGS = {
    "untrusted": ("the chat has read untrusted content", "the chat has read nothing untrusted"),
    "read_private": ("the chat has read stored private data", "it has read no stored private data"),
    "repeat": ("it repeats an effect of the same request", "it repeats no effect"),
    "restored": ("it may have happened after a restored backup", "no restore puts it in doubt"),
}
# Each operator, and its opposite.
_PHRASES = {
    "==": ("{} is {}", "{} is not {}"),
    "!=": ("{} is not {}", "{} is {}"),
    "<": ("{} is under {}", "{} is at least {}"),
    "<=": ("{} is at most {}", "{} is over {}"),
    ">": ("{} is over {}", "{} is at most {}"),
    ">=": ("{} is at least {}", "{} is under {}"),
    "in": ("{} is in {}", "{} is not in {}"),
    "like": ("{} matches {}", "{} does not match {}"),
    "contains": ("{1} is among {0}", "{1} is not among {0}"),
    "containsAll": ("all of {1} are among {0}", "not all of {1} are among {0}"),
    "containsAny": ("any of {1} is among {0}", "none of {1} is among {0}"),
}


class Described(BaseModel):
    name: str
    file: str
    line: int
    kind: str
    agent: str | None
    fixed: bool
    words: str
    text: str


class _Unusual(Exception):
    """The condition cannot be put into words."""


def describe_all(rulebook: Rulebook) -> list[Described]:
    return [
        Described(
            **{name: getattr(rule, name) for name in ("name", "file", "line", "kind", "fixed")},
            agent=agent,
            words=_sentence(rule, agent),
            text=rule.text,
        )
        for agent, rules in ((None, rulebook.central), *rulebook.of_agents.items())
        for rule in rules
    ]


def _sentence(rule: Rule, agent: str | None) -> str:
    verb = {
        "allow": "Allow",
        "deny": "Deny",
        "needs_approval": "Ask a person before",
        "record_only": "Record, and do not run,",
        "constrain": f"Apply the limits {rule.annotations.get('constrain')} to",
        "redact": f"Mask {rule.annotations.get('redact')} in the result of",
        "waiver": f"Do not ask under {' or '.join(rule.waived)} for",
    }[rule.kind]
    tool, person = (rule.tree[part].get("entity") for part in ("resource", "principal"))
    words = f"{verb} {f'a call to {_entity(tool)}' if tool else 'any call'}"
    words += f" by {_entity(person)}" if person else ""
    words += f" from the agent {agent}" if agent else ""
    for number, condition in enumerate(rule.tree["conditions"]):
        try:
            clause = _clause(condition["body"])
        except _Unusual:
            clause = "the condition in its text holds"
        words += f"{', and' if number else ''} {condition['kind']} {clause}"
    return f"{words}."


def _clause(node: Node, negated: bool = False, within: str = "") -> str:
    ((operator, operands),) = node.items()
    if operator == "!":
        return _clause(operands["arg"], not negated, within)
    if operator in ("&&", "||"):
        word = "and" if (operator == "&&") != negated else "or"
        parts = (_clause(operands[side], negated, word) for side in ("left", "right"))
        joined = f" {word} ".join(parts)
        return joined if within in ("", word) else f"({joined})"
    if operator == "has":
        named = _term({".": operands}).removeprefix("the argument ")
        return f"the call has {'no ' if negated else ''}{named}"
    if operator == "isEmpty":
        return f"it has {'' if negated else 'no '}{_term(operands['arg']).removeprefix('the ')}"
    if operator in _PHRASES:
        return _PHRASES[operator][negated].format(*map(_term, operands.values()))
    if (path := path_of(node)) and len(path) == 2 and path[1] in _FLAGS:
        return _FLAGS[path[1]][negated]
    return f"{_term(node)} is {'off' if negated else 'on'}"


def _term(node: Any) -> str:
    match node:
        case list():
            return json.dumps("".join(p["Literal"] if isinstance(p, dict) else "*" for p in node))
        case {"Value": {"__entity": entity}}:
            return _entity(entity)
        case {"Value": value}:
            return json.dumps(value, ensure_ascii=False)
        case {"Set": members}:
            return f"[{', '.join(map(_term, members))}]"
    match path_of(node):
        case ["context", "arguments", *names] if names:
            return f"the argument {'.'.join(names)}"
        case [*_, name]:
            return _NOUNS.get(name, f"the {name}")
    raise _Unusual


def _entity(entity: Node) -> str:
    kinds = {"Group": "the group ", "Server": "the tool server "}
    return f"{kinds.get(entity['type'], '')}{entity['id']}"
