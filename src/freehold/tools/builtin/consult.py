"""The tool that hands one job, and the material for it, to a specialist."""

from dataclasses import replace
from typing import Self

from pydantic import Field

from freehold.errors import Forbidden, TooLarge
from freehold.ledger.events import Json
from freehold.store.schema import new_id
from freehold.tools.builtin.delegate import SubagentTool
from freehold.tools.builtin.read_file import ReadFile, text_at
from freehold.tools.tool import Brief, Delegation, Result, ToolContext, WorkspacePath

#: The text that separates a specialist's job from its material.
MATERIAL = "\n\nThe material:\n"

_MAX_CHARACTERS = 2_000_000
_NAMED_OMISSIONS = 5


class Consult(SubagentTool, frozen=True):
    """Give one job to a specialist: summariser, code-reviewer, extractor, classifier or
    evaluator. It sees only `text` and `files`."""

    name = "consult"
    timeout_seconds = 900

    specialist: str = Field(min_length=1, max_length=200)
    job: str = Field(min_length=1, max_length=4000)
    text: str = Field("", max_length=100_000)
    files: list[WorkspacePath] = Field([], max_length=50)

    def canonical(self, context: ToolContext) -> Self:
        if self.files and not context.finder.has(ReadFile.name):
            raise Forbidden("This agent cannot read files.")
        return self.model_copy(update={"files": [*map(context.workspace.resolve, self.files)]})

    async def run(self, context: ToolContext) -> Delegation:
        parts, omissions = [self.text], list[str]()
        for path in self.files:
            read = await text_at(context, path, lambda size, seconds: size > 4 * _MAX_CHARACTERS)
            parts.append(f"[The file {path}]\n{read.text}")
            omissions += [f"{path}: {what}" for what in read.omissions]
            if sum(map(len, parts)) > _MAX_CHARACTERS:
                raise TooLarge(f"A specialist takes at most {_MAX_CHARACTERS:,} characters.")
        text = self.job + MATERIAL + "\n\n".join(filter(None, parts))
        brief = Brief(new_id(), self.specialist, text, "specialist")
        # The omissions wait in the ledger with the call, until the specialist has answered.
        return Delegation([brief.id], "\n".join([brief.id, *omissions]), brief)

    async def resume(self, context: ToolContext, resume: str, answer: Json | None) -> Result:
        result, omissions = await super().resume(context, resume, answer), resume.split("\n")[1:]
        notes = [f"[Not read in {what}]" for what in omissions[:_NAMED_OMISSIONS]]
        if more := len(omissions) - len(notes):
            notes.append(f"[Not read: {more} more things]")
        return replace(result, text="\n".join([result.text, *notes]), omissions=omissions)
