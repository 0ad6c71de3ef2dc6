"""The Cedar schema that a rule is checked against, and a proposal in its terms."""

import math
from collections.abc import Iterator
from typing import Any

from freehold.policy.ruling import Facts, Proposal

Node = dict[str, Any]

_LONG = (1 << 63) - 1
_STRING, _NUMBER, _BOOLEAN = {"type": "String"}, {"type": "Long"}, {"type": "Boolean"}
_NUMERIC = {"<", "<=", ">", ">=", "+", "-", "*", "neg"}
_OF_SETS = {"contains", "containsAll", "containsAny", "isEmpty"}


def schema_for(rule: Node) -> Node:
    """Return the schema for one rule. Each argument gets the type that the rule uses it as."""
    arguments: Node = {"type": "Record", "attributes": {}}
    for path, kind in _uses([condition["body"] for condition in rule["conditions"]]):
        record = arguments
        for name in path[:-1]:
            inner = {"type": "Record", "attributes": {}, "required": False}
            if "attributes" not in record["attributes"].get(name, {}):
                record["attributes"][name] = inner
            record = record["attributes"][name]
        record["attributes"].setdefault(path[-1], kind | {"required": False})
    facts = {name: _kind_of_field(field.annotation) for name, field in Facts.model_fields.items()}
    context = {"type": "Record", "attributes": facts | {"arguments": arguments}}
    applies = {"principalTypes": ["User"], "resourceTypes": ["Tool"], "context": context}
    entities = {
        "Group": {},
        "User": {"memberOfTypes": ["Group"]},
        "Server": {},
        "Tool": {"memberOfTypes": ["Server"]},
    }
    return {"": {"entityTypes": entities, "actions": {"call": {"appliesTo": applies}}}}


def request_for(proposal: Proposal) -> tuple[Node, list[Node]]:
    user, tool = {"type": "User", "id": proposal.owner}, {"type": "Tool", "id": proposal.tool}
    groups = [{"type": "Group", "id": group} for group in proposal.groups]
    servers = [{"type": "Server", "id": proposal.server}] if proposal.server else []
    context = proposal.model_dump(include={*Facts.model_fields})
    request = {
        "principal": user,
        "action": {"type": "Action", "id": "call"},
        "resource": tool,
        "context": context | {"arguments": _value(proposal.arguments)},
    }
    return request, [
        {"uid": user, "attrs": {}, "parents": groups},
        {"uid": tool, "attrs": {}, "parents": servers},
    ]


def path_of(node: Any) -> list[str]:
    """Return the names in an expression such as `context.a.b`, and none for any other."""
    match node:
        case {"Var": str(name)}:
            return [name]
        case {".": {"left": left, "attr": str(name)}} if path := path_of(left):
            return [*path, name]
    return []


def _value(value: Any) -> Any:
    """Convert a value for Cedar, which has no nulls or fractions and obeys keys like `__entity`."""
    match value:
        case dict():
            kept = {k: v for k, v in value.items() if v is not None and not k.startswith("__")}
            return {key: _value(inner) for key, inner in kept.items()}
        case list():
            return [_value(inner) for inner in value if inner is not None]
        case int() | float() if not isinstance(value, bool):
            return min(math.ceil(abs(value)), _LONG) * (-1 if value < 0 else 1)
    return value


def _uses(node: Any, operator: str = "", beside: Any = None) -> Iterator[tuple[list[str], Node]]:
    if (path := path_of(node))[:2] == ["context", "arguments"] and path[2:]:
        if operator != "has":
            yield path[2:], _kind_of_use(operator, beside)
    elif isinstance(node, list):
        for inner in node:
            yield from _uses(inner, operator, beside)
    elif isinstance(node, dict):
        for name, operands in node.items():
            if not isinstance(operands, dict):
                yield from _uses(operands, "==")
                continue
            for side, operand in operands.items():
                other = operands.get("left" if side == "right" else "right")
                member = name == "contains" and side == "right"
                yield from _uses(operand, "member" if member else name, other)


def _kind_of_use(operator: str, beside: Any) -> Node:
    first = beside["Set"][0] if isinstance(beside, dict) and beside.get("Set") else beside
    if operator in _OF_SETS:
        return {"type": "Set", "element": _kind_of_literal(first)}
    if operator in ("==", "!=", "member", "like"):
        kind = _kind_of_literal(first)
        return kind if operator == "member" or first is beside else {"type": "Set", "element": kind}
    return _NUMBER if operator in _NUMERIC else _BOOLEAN


def _kind_of_literal(node: Any) -> Node:
    value = node.get("Value") if isinstance(node, dict) else None
    if isinstance(value, bool):
        return _BOOLEAN
    return _NUMBER if isinstance(value, int) else _STRING


def _kind_of_field(annotation: Any) -> Node:
    if annotation == list[str]:
        return {"type": "Set", "element": _STRING}
    return _BOOLEAN if annotation is bool else _STRING
