"""Find the tool calls that a model wrote into its text or reasoning.

Some servers parse no calls, and others miss a form that their model uses. A call counts where it
begins or ends the reply. One amid sentences, in a quotation or in a code span is an example.
"""

import ast
import itertools
import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from freehold.ledger.events import ModelReplied, ProposedCall
from freehold.models.apis.stream import MAX_CALLS, Listener, new_call_id

#: A tool's name, and its arguments as JSON text.
TextCall = tuple[str, str]

#: The tools whose text is written in a fenced block, where it needs no escaping.
RUN_CODE, WRITE_FILE = "python", "write_file"
FILE_HEADING = "File: "
#: Such a block follows this tag. After `<tool_call>`, a small model always writes JSON.
BLOCK_TAG = "<code>"
_BLOCK_TAGS = (f"{BLOCK_TAG}\n```", f"{BLOCK_TAG}\n{FILE_HEADING}")

_TAGS = (
    *("<tool_call>", "<function=", "<function_calls>", "<function_call>", "<invoke "),
    *("[TOOL_CALLS]", "<|python_tag|>", "<|tool_call|>", *_BLOCK_TAGS),
)
_TAG = "|".join(map(re.escape, _TAGS))
_CALL_KEYS = ("name", "tool", "function", "type", "tool_calls", "tool_call", "arguments", "id")
_JSON_CALL = rf'\[?\s{{0,20}}\{{\s{{0,20}}"(?:{"|".join(_CALL_KEYS)})"'
_START = re.compile(rf"{_TAG}|^[ \t]{{0,3}}{_JSON_CALL}", re.MULTILINE)
_UNFINISHED_JSON = re.compile(r'^[ \t]{0,3}[\[{][\s{]{0,20}(?:"\w{0,10})?\Z', re.MULTILINE)
_FILLER = re.compile(
    r"(?:[\s,;]|</?(?:tool_call|function_calls?|code)>|\[TOOL_CALLS\]|<\|(?:python_tag|/?tool_call)\|>)*"
)
_XML_CALL = re.compile(r'<function=([^>\s]+)>|<invoke name="([^"]+)">')
_XML_PARAMETER = re.compile(
    r'\s*<parameter(?:=| name=")([^>"]+)"?>\n?(.*?)\n?</parameter>', re.DOTALL
)
_XML_END = re.compile(r"\s*</(?:function|invoke)>")
# A block may hold others, as a Markdown file does, if each of those names its language.
_BLOCK = re.compile(
    rf"^(?:{FILE_HEADING}(?P<path>[^\n]+)\n)?(?P<fence>`{{3,}}+)(?P<language>[\w+-]*+)[ \t]*\n"
    r"(?P<text>(?:(?P=fence)[a-z]++\n(?:(?!```).*\n)*+```\n"
    r"|(?!(?P=fence)[ \t]*$|</code>\s*\Z).*\n)*+)"
    r"(?:(?P<closed>(?P=fence)[ \t]*$|</code>\s*\Z)|.*\Z)",
    re.MULTILINE,
)
_INTRODUCES_AN_EXAMPLE = re.compile(
    r"\b(?:example|e\.g|instance|like this|such as|looks? like|would)\b[^.!?]*\Z", re.IGNORECASE
)
_NAME_THEN_JSON = re.compile(r"([\w.-]+)\s*(?:\[ARGS\])?\s*(?=\{)")
_PYTHON_CALL = re.compile(r"\s*\[?([\w-]*)(\(|\Z)")
_JSON = json.JSONDecoder(strict=False)
_MAX_STARTS = 50


class CallReader:
    """Passes a reply's text on to a listener, but holds back what may turn out to be a call."""

    def __init__(
        self, listener: Listener, tools: Collection[str], prefill: str = "", *, code: bool = False
    ) -> None:
        """With `code`, the model was asked to run Python, so a bare Python block is a call."""
        self._listener, self._tools, self._prefill, self._code = listener, tools, prefill, code
        self._held = ""
        self._has_begun = False
        self._is_holding = bool(prefill) or code

    def add(self, text: str, reasoning: str) -> None:
        self._held += text
        safe = 0 if self._is_holding else self._safe_length()
        shown, self._held = self._held[:safe], self._held[safe:]
        self._has_begun = self._has_begun or bool(shown.strip())
        if shown or reasoning:
            self._listener.add(shown, reasoning)

    def finish(self, reply: ModelReplied) -> ModelReplied:
        """Return the reply with those calls taken out of its text."""
        text = reply.text
        if not text.startswith(self._prefill):  # Some versions of llama-server repeat it.
            text = self._prefill + text
        if reply.calls:
            return reply
        text, written = split_calls(text, self._tools, code=self._code)
        if not written and not text.strip():
            written = _calls_that_end(reply.reasoning, self._tools)
        calls = [
            ProposedCall(id=new_call_id(), name=name, arguments=arguments)
            for name, arguments in written[:MAX_CALLS]
        ]
        return reply.model_copy(update={"text": text, "calls": calls})

    def _safe_length(self) -> int:
        held = self._held
        if not self._has_begun and self._may_be_one_whole_call(held):
            return 0
        if found := _START.search(held):
            self._is_holding = True
            return found.start()
        if found := _UNFINISHED_JSON.search(held):
            return found.start()
        for start in (held.rfind("<", -20), held.rfind("[", -20)):
            if start >= 0 and any(tag.startswith(held[start:]) for tag in _TAGS):
                return start
        return len(held)

    def _may_be_one_whole_call(self, text: str) -> bool:
        opening = text.lstrip()[:200]
        fences = ("```json", "```xml", "```tool", "```\n{", "```\n<")
        if any(opening.startswith(fence) or fence.startswith(opening) for fence in fences):
            return True
        named = _PYTHON_CALL.match(opening)
        if named and named[2]:
            return named[1] in self._tools
        return named is not None and any(tool.startswith(named[1]) for tool in self._tools)


def split_calls(
    text: str, tools: Collection[str], *, code: bool = False
) -> tuple[str, list[TextCall]]:
    """Return the text before the calls, and the calls. Any text after them is dropped."""
    if calls := _as_one_whole_call(text.strip(), tools):
        return "", calls
    for found in itertools.islice(_START.finditer(text), _MAX_STARTS):
        before = text[: found.start()]
        if _is_quoted(before):
            continue
        calls, rest = _read_calls(text[found.start() :])
        if found[0] in _TAGS:
            goes_on = rest.strip() and not rest.lstrip().startswith("<tool_response>")
            is_meant = not (before.strip() and goes_on)
        else:
            is_meant = not rest.strip() and _are_known(calls, tools)
        if calls and is_meant:
            return before, calls
    if code and (block := _BLOCK.search(text)) and block["language"] in ("python", "py"):
        return text[: block.start()], [_from_block(block)]
    return text, []


def file_in(text: str) -> tuple[str, str] | None:
    """Return the name and the content of the first file that a text gives whole in a block."""
    block = _BLOCK.search(text)
    return (block["path"], block["text"]) if block and block["path"] and block["closed"] else None


def _is_quoted(before: str) -> bool:
    """Return whether a call that follows this text is quoted, or is introduced as an example."""
    line = before.rpartition("\n")[2]
    is_in_code = before.count("```") % 2 or before.count("~~~") % 2 or line.count("`") % 2
    is_set_off = line.lstrip().startswith(">") or (before.strip() and line.startswith("    "))
    return bool(is_in_code or is_set_off or _INTRODUCES_AN_EXAMPLE.search(before[-200:]))


def has_markup(text: str) -> bool:
    """Return whether a line outside any code block begins with the tag of a call or a result."""
    prose = "".join(re.split("```|~~~", text)[::2])
    return bool(re.search(rf"^ ?(?:{_TAG}|</?tool_response>|</tool_call>)", prose, re.MULTILINE))


def _are_known(calls: list[TextCall], tools: Collection[str]) -> bool:
    """Return whether each call names a tool. If not, bare JSON may be the answer itself."""
    # Only the name of a tool server's tool has two underscores.
    return all(name in tools or "__" in name for name, _ in calls)


def _calls_that_end(reasoning: str, tools: Collection[str]) -> list[TextCall]:
    """Return the calls at the very end of the reasoning. Earlier ones were only considered."""
    for found in list(_START.finditer(reasoning))[-_MAX_STARTS:]:
        calls, rest = _read_calls(reasoning[found.start() :])
        if calls and not rest.strip() and (found[0] in _TAGS or _are_known(calls, tools)):
            return calls
    return []


def _as_one_whole_call(text: str, tools: Collection[str]) -> list[TextCall]:
    """Read a reply that is nothing but a call, in a code block or in Python's syntax."""
    block = _BLOCK.fullmatch(text)
    if block and block["language"] in ("", "json", "xml", "tool_call", "tool_code"):
        text = block["text"].strip()
        calls, rest = _read_calls(text)
        if calls and not rest.strip() and _are_known(calls, tools):
            return calls
    named = _PYTHON_CALL.match(text)
    if not named or named[1] not in tools:
        return []
    with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        tree = ast.parse(text, mode="eval").body
        return [
            _from_python(node) for node in (tree.elts if isinstance(tree, ast.List) else [tree])
        ]
    return []


def _from_python(node: ast.expr) -> TextCall:
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name) or node.args:
        raise ValueError("not a call with named arguments")
    return node.func.id, _dumps({k.arg: ast.literal_eval(k.value) for k in node.keywords})


def _read_calls(text: str) -> tuple[list[TextCall], str]:
    """Read calls from the start of the text, and return them with the text that is left."""
    calls: list[TextCall] = []
    position = 0
    while len(calls) <= MAX_CALLS:
        filler = _FILLER.match(text, position)
        assert filler
        is_tagged = any(tag in filler[0] for tag in (*_TAGS, BLOCK_TAG))
        found, position = _read_one(text, filler.end(), is_tagged=is_tagged)
        if not found:
            break
        calls += found
    return calls, text[position:]


def _read_one(text: str, start: int, *, is_tagged: bool) -> tuple[list[TextCall], int]:
    if opening := _XML_CALL.match(text, start):
        return _read_xml(text, opening)
    if is_tagged and (block := _BLOCK.match(text[start:])):
        if block["language"] == "json" and not block["path"]:
            return _read_calls(block["text"])[0], start + block.end()
        if block["path"] or block["language"] in ("python", "py"):
            return [_from_block(block)], start + block.end()
    named = _NAME_THEN_JSON.match(text, start) if is_tagged else None
    if not named and not text.startswith(("{", "["), start):
        return [], start
    try:
        # Decoding, and not searching for the closing tag, lets an argument contain that tag.
        value, end = _JSON.raw_decode(text, named.end() if named else start)
        return ([(named[1], _dumps(value))] if named else list(_from_json(value))), end
    except (ValueError, RecursionError):
        # The gateway refuses a broken call, and so tells the model what is wrong with it.
        broken = text[start:].partition("</tool_call>")[0]
        name = named or re.search(r'"name"\s*:\s*"([\w.-]+)"', broken)
        if name or is_tagged:
            return [(name[1] if name else "", broken)], start + len(broken)
        return [], start


def _read_xml(text: str, opening: re.Match[str]) -> tuple[list[TextCall], int]:
    name, arguments, position = opening[1] or opening[2], {}, opening.end()
    if text[position:].lstrip().startswith("{"):
        body, closed, _ = text[position:].partition("</function>")
        return [(name, body.strip())], position + len(body) + len(closed)
    while parameter := _XML_PARAMETER.match(text, position):
        arguments[parameter[1]], position = parameter[2], parameter.end()
    if end := _XML_END.match(text, position):
        return [(name, _dumps(arguments))], end.end()
    return [(name, _cut_off(arguments))], len(text)


def _from_block(block: re.Match[str]) -> TextCall:
    name, arguments = RUN_CODE, {"code": block["text"]}
    if block["path"]:
        name, arguments = WRITE_FILE, {"path": block["path"].strip(), "content": block["text"]}
    return name, _dumps(arguments) if block["closed"] else _cut_off(arguments)


def _from_json(value: Any) -> Iterator[TextCall]:
    match value:
        case list(items) | {"tool_calls": list(items)}:
            for item in items:
                yield from _from_json(item)
        case {"function": dict(inner)} | {"tool_call": dict(inner)}:
            yield from _from_json(inner)
        case {"name": str(name)} | {"tool": str(name)} | {"function": str(name)}:
            keys = [key for key in ("arguments", "parameters", "args", "input") if key in value]
            if keys or len(value) == 1:
                arguments = value[keys[0]] if keys else {}
                yield name, arguments if isinstance(arguments, str) else _dumps(arguments)


def _cut_off(arguments: dict[str, str]) -> str:
    """Return JSON that ends early, which is how the gateway knows a call that must not run."""
    return _dumps(arguments).removesuffix("}")


def _dumps(value: Any) -> str:
    # Half of a surrogate pair, which JSON can spell, could not be stored.
    return json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()
