"""The fields at the top of an operator's Markdown file. One that is lost could be a safeguard."""

import re
from typing import Any

import yaml

from freehold.errors import Invalid

_PARTS = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_STRAY = re.compile(r"^\W*(data_class|tools|rules|needs|cron|owner) ?:", re.MULTILINE)


class _Loader(yaml.SafeLoader):
    """As people mean it: `off`, `no` and a date are text, and no key comes twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping, seen = super().construct_mapping(node, deep), set()
        for key, _ in node.value:
            if key.value in seen:
                raise ValueError(f"{key.value} is given twice")
            seen.add(key.value)
        return mapping

    def construct_plainly(self, node: yaml.Node) -> bool | str:
        return {"true": True, "false": False}.get(node.value.lower(), str(node.value))


for _tag in ("bool", "timestamp", "binary"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_plainly)


def front_matter(text: str, where: str) -> tuple[dict[str, Any], str]:
    """The fields, and the text after them."""
    if not (text := "\n".join(text.removeprefix("\ufeff").strip().splitlines())):
        raise Invalid(f"{where} is empty.")
    if not (parts := _PARTS.match(text)):
        if text.startswith("---"):
            raise Invalid(f"{where}: the front matter has no closing --- line.")
        if stray := _STRAY.search(text):
            raise Invalid(f"{where}: {stray[1]} belongs between two --- lines, at the very top.")
        return {}, text
    try:
        fields = yaml.load(f"\n{parts[1]}".replace("\xa0", " "), _Loader) or {}
    except (yaml.YAMLError, ValueError, AttributeError, RecursionError) as error:
        reason = " ".join(str(error).split())
        reason += ". Put a value that begins with * in quotes." * ("alias" in reason)
        raise Invalid(f"{where}: the front matter is not valid YAML: {reason}") from error
    if not isinstance(fields, dict):
        raise Invalid(
            f"{where}: write the front matter as key: value, with a space after the colon."
        )
    return fields, parts[2].strip()
