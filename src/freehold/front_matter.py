"""Read the YAML fields between two lines of `---` at the top of a Markdown file."""

import re
from typing import Any

import yaml

from freehold.errors import Invalid

_BLOCK = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_STRAY_FIELD = re.compile(r"^\W*(data_class|tools|rules|needs|cron|owner) ?:", re.MULTILINE)


def split(text: str, max_characters: int = 20_000) -> tuple[str | None, str]:
    """Return the front matter and the text after it, or None and all of the text."""
    found = _BLOCK.match(text)
    if found is None or len(found[1]) > max_characters:
        return None, text
    return found[1], text[found.end() :]


def load_as_text(block: str) -> dict[str, Any] | None:
    """Return the fields with each value as it was written, or None if this is no mapping."""
    try:
        fields = yaml.load(block.removesuffix("\n"), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise Invalid(" ".join(str(error).split())) from error
    return fields if isinstance(fields, dict) else None


class _StrictLoader(yaml.SafeLoader):
    """Reads `off`, `no` and dates as text, as people mean them, and refuses a repeated key."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping, seen = super().construct_mapping(node, deep), set()
        for key, _ in node.value:
            if key.value in seen:
                raise ValueError(f"{key.value} is given twice")
            seen.add(key.value)
        return mapping

    def construct_bool_or_text(self, node: yaml.Node) -> bool | str:
        return {"true": True, "false": False}.get(node.value.lower(), str(node.value))


for _tag in ("bool", "timestamp", "binary"):
    _StrictLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", _StrictLoader.construct_bool_or_text)


def parse_strictly(text: str, where: str) -> tuple[dict[str, Any], str]:
    """Return the fields and the body of an agent's or a schedule's file.

    Anything that could lose a field is refused, since that field could be a safeguard.
    """
    text = "\n".join(text.removeprefix("\ufeff").strip().splitlines())
    if not text:
        raise Invalid(f"{where} is empty.")
    block, body = split(text, max_characters=len(text))
    if block is None:
        if text.startswith("---"):
            raise Invalid(f"{where}: the front matter has no closing --- line.")
        if stray := _STRAY_FIELD.search(text):
            raise Invalid(f"{where}: {stray[1]} belongs between two --- lines, at the very top.")
        return {}, text
    try:
        # The added line makes the line numbers in an error those of the file.
        fields = yaml.load(f"\n{block}".replace("\xa0", " "), _StrictLoader) or {}
    except (yaml.YAMLError, ValueError, AttributeError, RecursionError) as error:
        reason = " ".join(str(error).split())
        if "alias" in reason:
            reason += ". Put a value that begins with * in quotes."
        raise Invalid(f"{where}: the front matter is not valid YAML: {reason}") from error
    if not isinstance(fields, dict):
        raise Invalid(
            f"{where}: write the front matter as key: value, with a space after the colon."
        )
    return fields, body.strip()
