"""Read the operator's ComfyUI workflows, and fill in their marks, such as `{{prompt}}`."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from freehold.errors import Invalid, Unavailable
from freehold.media.images.orders import MAX_INPUTS
from freehold.settings.images import PastedWorkflow

IMAGES = [f"image{number}" for number in range(1, MAX_INPUTS + 1)]
MARK = re.compile(r"\{\{\s*(\w+)\s*\}\}")

_MARKS = ["prompt", "width", "height", "seed", *IMAGES]

Graph = dict[str, dict[str, Any]]
#: A workflow's file, or its text from the settings page.
Source = Path | PastedWorkflow


@dataclass(frozen=True)
class Workflow:
    name: str
    #: The SHA-256 of the workflow's text.
    digest: str
    graph: Graph

    @classmethod
    def read(cls, source: Source) -> Self:
        about = f"The workflow {source.name}"
        try:
            content = source.read_bytes() if isinstance(source, Path) else source.text.encode()
            graph = json.loads(content)
        except OSError as error:
            raise Unavailable(f"{about} cannot be read: {error.strerror}.") from error
        except ValueError as error:
            raise Unavailable(f"{about} is not JSON: {error}. Put each mark in quotes.") from error
        if not isinstance(graph, dict) or not graph or not all(map(_is_node, graph.values())):
            raise Unavailable(f"{about} is not in the API format. In ComfyUI, use Export (API).")
        workflow = cls(name_of(source), hashlib.sha256(content).hexdigest(), graph)
        if unknown := workflow.marks - {*_MARKS}:
            known = ", ".join(_MARKS)
            raise Unavailable(f"{about} has the unknown mark {min(unknown)}. The marks: {known}.")
        if skipped := {*IMAGES[: workflow.inputs]} - workflow.marks:
            raise Unavailable(f"{about} has a mark for a later image, and none for {min(skipped)}.")
        return workflow

    @property
    def marks(self) -> set[str]:
        values = (value for node in self.graph.values() for value in node["inputs"].values())
        return {mark for text in values if isinstance(text, str) for mark in MARK.findall(text)}

    @property
    def inputs(self) -> int:
        return len(self.marks & {*IMAGES})

    @property
    def can_load_temporary_files(self) -> bool:
        """Whether only ComfyUI's own loaders get the inputs. Others may look only in `input`."""
        return all(
            node["class_type"] in ("LoadImage", "LoadImageMask") and MARK.fullmatch(value)
            for node in self.graph.values()
            for value in node["inputs"].values()
            if isinstance(value, str) and {*MARK.findall(value)} & {*IMAGES}
        )

    def filled(self, values: Mapping[str, str | int]) -> Graph:
        """Fill in the marks, in one pass over parsed values, so a prompt cannot add to them."""

        def fill(value: Any) -> Any:
            if not isinstance(value, str):
                return value
            if whole := MARK.fullmatch(value):
                return values[whole[1]]
            return MARK.sub(lambda mark: str(values[mark[1]]), value)

        return {
            key: node | {"inputs": {name: fill(value) for name, value in node["inputs"].items()}}
            for key, node in self.graph.items()
        }


def name_of(source: Source) -> str:
    return source.stem if isinstance(source, Path) else source.name


def choose(sources: Sequence[Source], name: str, inputs: int) -> Workflow:
    """Return the first workflow that takes that many images. Broken ones are skipped."""
    candidates = [source for source in sources if not name or name_of(source) == name]
    if name and not candidates:
        known = ", ".join(map(name_of, sources))
        raise Invalid(f"There is no workflow {name!r}. Leave it out, or give one of: {known}.")
    takes, broken = [], []
    for source in candidates:
        try:
            workflow = Workflow.read(source)
        except Unavailable as error:
            broken.append(error)
            continue
        if workflow.inputs == inputs:
            return workflow
        takes.append(f"{workflow.name} takes {workflow.inputs}")
    if broken:
        raise broken[0]
    images = "1 input image" if inputs == 1 else f"{inputs} input images"
    raise Invalid(f"No workflow takes {images}: {', '.join(takes)}.")


def _is_node(node: Any) -> bool:
    return isinstance(node, dict) and "class_type" in node and isinstance(node.get("inputs"), dict)
