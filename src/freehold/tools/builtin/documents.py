"""Tools that make and render documents. The files are only ever opened in the sandbox."""

import asyncio
import base64
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Literal, Self

from pydantic import Field

from freehold.documents.toolchain import GRANT, ToolchainReport
from freehold.media.images.pictures import MAX_BYTES
from freehold.tools.content.archive import archive
from freehold.tools.tool import Result, Tool, ToolContext, WorkspacePath
from freehold.workspace.files import Workspace

_PROBLEMS = 20


class DocumentTool(Tool, frozen=True):
    grants = frozenset({GRANT, "workspace"})
    declared_effect = "workspace"
    timeout_seconds = 1200

    path: WorkspacePath

    def canonical(self, context: ToolContext) -> Self:
        context.services.commands.sandbox.require(context.workspace)
        return self.model_copy(update={"path": context.workspace.resolve(self.path)})

    async def report(self, context: ToolContext, *options: str) -> ToolchainReport:
        words = self.name, *options, "--", self.path
        return await context.services.documents.run(context.workspace, context.owner.grants, *words)

    async def result(
        self, context: ToolContext, lines: Sequence[str], pictures: Sequence[str]
    ) -> Result:
        shown = pictures[: context.services.documents.settings.pages_shown]
        images = [await asyncio.to_thread(_data_url, context.workspace, path) for path in shown]
        return Result("\n".join(lines), images=images)


class Deck(DocumentTool, frozen=True):
    """Turn a Markdown outline file into a PowerPoint deck, and get its link. `# Title`, then `##`
    per slide, with bullets, a table or an image. `Chart: column` (bar, line, pie) above a table
    draws it. `Notes:` starts speaker notes. To revise, edit the file and call again."""

    name = "deck"
    cue = r"\b(?:slides?|deck|powerpoint|pptx|pr[eéä]senta\w+|folien|diapositiv\w+)\b"

    theme: Literal["auto", "light", "dark"] = "auto"
    template: str = Field(
        "", max_length=1024, pattern=r"^[^\x00]*$", description="A brand pack, or a .pptx file"
    )

    async def run(self, context: ToolContext) -> Result:
        report = await self.report(context, f"--theme={self.theme}", f"--template={self.template}")
        lines = [f"Made {report.file}, with {report.pages} slides.", *_findings(report)]
        # Editing the outline cannot mend a font that the template lacks.
        if any(problem.startswith("Slide") for problem in report.problems):
            lines.append(f"Change {self.path} and call deck again.")
        if not self.template and (packs := context.services.documents.packs(context.owner.grants)):
            lines.append(f"Brand packs that template can name: {', '.join(packs)}.")
        if "library" in context.owner.grants:
            with context.workspace.reading(context.workspace.resolve(report.file)) as made:
                file = await archive(context, PurePosixPath(report.file).name, made)
            lines.append(f"Give the user this link: [{file.name}]({file.link})")
        return await self.result(context, lines, report.overviews)


class Render(DocumentTool, frozen=True):
    """See the pages of a PPTX, DOCX, XLSX, PDF or draw.io file, and check them for overflow,
    overlap and missing fonts."""

    name = "render"

    page: int = Field(1, ge=1, le=100_000, description="The first page to show")

    async def run(self, context: ToolContext) -> Result:
        count = context.services.documents.settings.pages_shown
        report = await self.report(context, f"--page={self.page}", f"--count={max(count, 1)}")
        lines = [f"{report.file} has {report.pages} page(s).", *_findings(report)]
        lines.append(f"Pictures: {', '.join(report.pictures)}")
        if (following := self.page + len(report.pictures)) <= report.pages:
            lines.append(f"[For more, continue with page={following}]")
        return await self.result(context, lines, report.pictures)


def _findings(report: ToolchainReport) -> list[str]:
    lines = [f"- {problem}" for problem in report.problems[:_PROBLEMS]]
    if (more := len(report.problems) - _PROBLEMS) > 0:
        lines.append(f"- and {more} more.")
    verdict = "Problems:" if lines else "No overflow, overlap or missing font was found."
    return [*report.remarks[:_PROBLEMS], verdict, *lines]


def _data_url(workspace: Workspace, path: str) -> str:
    with workspace.reading(workspace.resolve(path)) as file:
        return f"data:image/png;base64,{base64.b64encode(file.read(MAX_BYTES)).decode()}"
