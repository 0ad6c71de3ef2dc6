"""A llama.cpp grammar for Freehold's tool-call template.

Left alone, a small model invents tools and leaves out arguments. Under this it cannot.
"""

import json

from freehold.ledger.events import Json

_JSON = r"""
string ::= "\"" ([^"\\\x00-\x1f] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4}))* "\""
integer ::= "-"? ("0" | [1-9] [0-9]{0,15})
number ::= integer ("." [0-9]{1,16})?
boolean ::= "true" | "false"
array ::= "[" (value ("," " "? value)*)? "]"
object ::= "{" (string ":" " "? value ("," " "? string ":" " "? value)*)? "}"
value ::= string | number | boolean | array | object | "null"
"""
_TYPES = ("string", "integer", "number", "boolean", "array", "object")


def grammar_for(tools: list[Json]) -> str:
    """A reply is either calls, or text that does not begin like one."""
    choices = " | ".join(_call(tool["function"]) for tool in tools)
    return (
        'root ::= call+ | ([^<] | "<" [^t] | "<t" [^o]) .*\n'
        f'call ::= "<tool_call>{{\\"name\\": " ({choices}) "}}</tool_call>"{_JSON}'
    )


def _call(function: Json) -> str:
    opening = _literal(f'{json.dumps(function["name"])}, "arguments": ')
    match function.get("parameters"):
        case {"properties": dict(properties), "required": list(required)}:
            first = [_pair(name, kind) for name, kind in properties.items() if name in required]
            rest = [_pair(name, kind) for name, kind in properties.items() if name not in required]
            if first:
                pairs = ' "," " "? '.join(first) + "".join(f' ("," " "? {pair})?' for pair in rest)
                return f'{opening} "{{" {pairs} "}}"'
    return f"{opening} object"


def _pair(name: str, schema: object) -> str:
    kind = schema.get("type") if isinstance(schema, dict) else None
    return f'{_literal(json.dumps(name) + ":")} " "? {kind if kind in _TYPES else "value"}'


def _literal(text: str) -> str:
    return json.dumps(text)
