"""llama.cpp grammars for the calls that `prompted` teaches a model to write.

Left alone, a small model invents tools and leaves out arguments. A grammar prevents that.
"""

import json
from collections.abc import Iterable, Sequence

from freehold.ledger.events import Json
from freehold.models.apis.prompted import start_of_call, start_of_code
from freehold.models.apis.text_calls import FILE_HEADING, RUN_CODE

_JSON = r"""
string ::= "\"" ([^"\\\x00-\x1f] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4}))* "\""
integer ::= "-"? ("0" | [1-9] [0-9]{0,15})
number ::= integer ("." [0-9]{1,16})?
boolean ::= "true" | "false"
array ::= "[" (value ("," " "? value)*)? "]"
object ::= "{" (string ":" " "? value ("," " "? string ":" " "? value)*)? "}"
value ::= string | number | boolean | array | object | "null"
"""
_END_OF_CALL = "}\n</tool_call>"
_TYPES = ("string", "integer", "number", "boolean", "array", "object")
# A line of a fenced block is any line that begins with neither a fence nor the closing tag.
_BLOCK = r"""
line ::= ("`"? [^`<\n] | "`<" | "<" [^/\n] | "</" [^c\n] | "</c" [^o\n]) [^\n]*
inner ::= "```" [a-z]+ "\n" (line? "\n")* "```\n"
lines ::= (line? "\n" | inner)+ ("```" "\n"{0,2} | "</code>")
path ::= [^ \n`<>"*?:/] [^\n`<>"*?:]{0,80} "." [a-zA-Z0-9]{1,8}
text ::= [^<{[ \n] .*
"""


def grammar_for(tools: list[Json]) -> str:
    """Allow calls in the plain wording, or text that does not begin like a call."""
    choices = " | ".join(_call(tool["function"]) for tool in tools)
    return (
        'root ::= call+ | ([^<] | "<" [^t] | "<t" [^o]) .*\n'
        f'call ::= "<tool_call>{{\\"name\\": " ({choices}) "}}</tool_call>"{_JSON}'
    )


def calls_or_text(tools: Sequence[Json]) -> str:
    """Allow calls to these tools in the tagged wordings, or text."""
    return _tagged('call ("\\n" call)* | text' if tools else "text", tools)


def rest_of_calls(tool: Json, most: int) -> str:
    """Finish a call that is written up to its arguments. More calls to that tool may follow."""
    ending = _literal(_END_OF_CALL)
    more = f' ("\\n" call){{0,{most - 1}}}' if most > 1 else ""
    return _tagged(f'" " {_arguments(tool["function"]["parameters"])} {ending}{more}', [tool])


def rest_of_block() -> str:
    return _tagged("lines", [])


def rest_of_file() -> str:
    """Finish a file that is written up to its path."""
    return _tagged('" " path "\\n```" [a-z]* "\\n" lines', [])


def remark_and_file(names: Sequence[str]) -> str:
    """Allow one line of words, and then the whole of one of these files."""
    headings = _one_of(f"\n{FILE_HEADING}{name}\n```\n" for name in names)
    start = '([A-EG-Z`] | "F" [^i\\n] | "Fi" [^l\\n])'  # It may not skip to the heading.
    # If it may say more than two sentences, a small model talks itself into rewriting everything.
    sentence = '([^.\\n] | "." [^ \\n]){1,160}'
    return _tagged(f'{start} {sentence} (". " {sentence})? "."? {headings} lines', [])


def labelled_lines(labels: Sequence[str], most: int) -> str:
    """Allow a line for each label, up to `most` times. The very first label is already written."""
    rest = "".join(f' "{label}:" line' for label in labels[1:])
    again = f' ("{labels[0]}:" line{rest}){{0,{most - 1}}}' if most > 1 else ""
    return f'root ::= line{rest}{again}\nline ::= " " [^ \\n] [^\\n]* "\\n"\n'


def lines_of_arguments(schema: Json, most: int) -> str:
    more = f' ("Arguments:" one){{0,{most - 1}}}' if most > 1 else ""
    return f'root ::= one{more}\none ::= " " {_arguments(schema)} "\\n"{_JSON}'


def rest_of_answer() -> str:
    return 'root ::= " " .*\n'


def sentences(most: int) -> str:
    """Allow a short answer in words. An opening such as "Sure!" does not count as a sentence."""
    rest = '([^.!?\\n] | [.!?] [^ \\n] | [0-9] ". "){0,200} [.!?]?'
    more = f' (" " [^ \\n] {rest}){{0,{most - 1}}}' if most > 1 else ""
    return f"root ::= [^<{{[ \\n] ([^\\n]{{0,20}} | [^\\n]{{20}} {rest}{more})\n"


def remark_and_choice(choices: Sequence[str]) -> str:
    return f'root ::= " " [^\\n]{{1,40}} "\\nChoice: " {_one_of(choices)} "\\n"?\n'


def remark_and_prints(most: int) -> str:
    """Allow one line of words, and then up to `most` lines of Python that each print something."""
    return f'root ::= " " [^\\n]{{1,120}} "\\n" ("print(" [^\\n]+ "\\n"){{1,{most}}} "\\n"?\n'


def remarks_with_choices(words: Sequence[str], most: int) -> str:
    """Allow up to `most` short remarks on one line, each with one of the words in brackets."""
    root = f'remark (";" remark){{0,{most - 1}}} "\\n"{{0,2}}'
    return f'root ::= {root}\nremark ::= " " [A-Z] [^;()\\n]{{1,80}} "(" {_one_of(words)} ")"\n'


def choice_of(words: Sequence[str], most: int) -> str:
    """Allow up to `most` of the words, separated by commas."""
    root = f'" " word (", " word){{0,{most - 1}}} "\\n"{{0,2}}'
    return f"root ::= {root}\nword ::= {_one_of(words)}\n"


def _tagged(root: str, tools: Sequence[Json]) -> str:
    forms = []
    for function in (tool["function"] for tool in tools):
        if function["name"] == RUN_CODE:
            forms.append(f'{_literal(start_of_code())} lines "</code>"?')
        else:
            start, arguments = start_of_call(function["name"]), function.get("parameters")
            forms.append(f'{_literal(start)} " " {_arguments(arguments)} {_literal(_END_OF_CALL)}')
    call = f"\ncall ::= {' | '.join(forms)}" if forms else ""
    return f"root ::= {root}{call}{_JSON}{_BLOCK}"


def _arguments(schema: object) -> str:
    """Return the rule for a call's arguments: the required ones in order, then optional ones.

    A required boolean may also come after the optional ones, because models differ in their order.
    """
    if not isinstance(schema, dict) or not isinstance(schema.get("properties"), dict):
        return "object"
    required: list[str] = []
    optional: list[str] = []
    for name, field in schema["properties"].items():
        pair = f"{_literal(json.dumps(name) + ': ')} {_value(field)}"
        (required if name in schema.get("required", ()) else optional).append(pair)
    if required:
        switches = [pair for pair in required[1:] if pair.endswith(" boolean")]
        pairs = ' ", " '.join(pair for pair in required if pair not in switches)
        extras = "".join(f' (", " {pair})?' for pair in optional)
        flags = "".join(f' ", " {pair}' for pair in switches)
        pairs += f" ({extras}{flags} |{flags}{extras})" if extras and flags else extras + flags
    elif optional:
        pairs = f'(({" | ".join(optional)}) (", " ({" | ".join(optional)})){{0,8}})?'
    else:
        pairs = ""
    return f'"{{" {pairs} "}}"'


def _value(schema: object) -> str:
    match schema:
        case {"enum": [_, *_] as choices}:
            return _one_of(json.dumps(choice, ensure_ascii=False) for choice in choices)
        case {"type": str(kind)} if kind in _TYPES:
            return kind
    return "value"


def _one_of(texts: Iterable[str]) -> str:
    return f"({' | '.join(json.dumps(text, ensure_ascii=False) for text in texts)})"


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
