"""The tool that makes and edits images."""

import asyncio
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Annotated, Self

from pydantic import Field, PrivateAttr, StringConstraints

from freehold.errors import Forbidden, FreeholdError, NotFound
from freehold.labels import Labels
from freehold.ledger.events import Effect
from freehold.library import records
from freehold.library.records import File
from freehold.media.images import pictures
from freehold.media.images.orders import MAX_INPUTS, MAX_PROMPT, ImageRequest, SourceImage
from freehold.media.images.sources import Sources
from freehold.reader.reader import MAX_FILE_BYTES
from freehold.settings.images import MAX_SECONDS, AnySize
from freehold.tools.builtin.library import copy_in, working_path
from freehold.tools.content.archive import shown
from freehold.tools.tool import Result, Tool, ToolContext, WorkspacePath

_LINK = re.compile(r"/api/files/(\w+)/content")


class MakeImage(Tool, frozen=True):
    """Make an image from `prompt`. To edit or combine images, list them in `images` and say the
    change in `prompt`. The user sees the result, which is a new file in their library."""

    name = "image"
    cue = r"\b(?:image\w*|picture|photo|draw\w*|paint\w*|illustrat\w+|logo|bild)\b"
    grants = frozenset({"images", "library"})
    declared_effect = "workspace"
    # The image service's own time limit is shorter, and gives a better message.
    timeout_seconds = MAX_SECONDS + 120

    prompt: Annotated[
        str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_PROMPT)
    ]
    images: list[WorkspacePath] = Field(
        [], max_length=MAX_INPUTS, description="Up to 3 library ids or workspace paths, in order"
    )
    size: AnySize = Field("", description="Such as 1024x768")
    seed: int = Field(0, ge=0, lt=1 << 53, description="Only to repeat an earlier one")
    workflow: str = Field("", max_length=100, description="Only if you were told its name")

    _location: str = PrivateAttr("local")

    @property
    def location(self) -> str:
        return self._location

    @property
    def effect(self) -> Effect:
        return self.declared_effect if self.location == "local" else "outward"

    @property
    def destinations(self) -> list[str]:
        # There is one server, so what matters is which files go there.
        return ["images"] if self.images and self.effect == "outward" else []

    def canonical(self, context: ToolContext) -> Self:
        context.services.images.require_server()
        named = [
            link[1] if (link := _LINK.fullmatch(one)) else context.workspace.resolve(one)
            for one in self.images
        ]
        copy = self.model_copy(update={"images": named})
        copy._location = context.services.images.settings.location
        return copy

    async def labels(self, context: ToolContext) -> Labels:
        return context.services.images.labels_of(await self._order(context))

    def preview(self, context: ToolContext) -> str:
        settings = context.services.images.settings
        inputs = ", with the images but not their metadata" if self.images else ""
        price = settings.dollars_per_image
        cost = f" It counts as ${price:g} towards the spending caps." if price else ""
        return f"The prompt goes to the {self.location} image server{inputs}.{cost}"

    async def picture(self, context: ToolContext) -> str | None:
        with suppress(FreeholdError):  # An input has gone since. Running the call will say so.
            if inputs := [source.picture for source in (await self._order(context)).sources]:
                return (await asyncio.to_thread(pictures.side_by_side, inputs)).address
        return None

    async def run(self, context: ToolContext) -> Result:
        studio, library = context.services.images, context.services.library
        order = await self._order(context)
        try:
            made = await studio.make(library, context.payer, order, context.progress)
        finally:
            context.progress("", None)
        files = await studio.archive(library, context.owner, order, made)
        lines = [
            f"Made {file.id} ({one.width}x{one.height}){await _copy(context, file)}: {shown(file)}"
            for file, one in zip(files, made.pictures, strict=True)
        ]
        if (recipe := made.recipe).digest:
            seed = "" if recipe.seed is None else f", seed {recipe.seed}"
            lines.append(f"Workflow {recipe.workflow} ({recipe.digest[:12]}){seed}.")
        return Result("\n".join(lines))

    async def _order(self, context: ToolContext) -> ImageRequest:
        sources = [await _source(context, named) for named in self.images]
        seed = self.seed or None
        return ImageRequest(self.prompt, context.labels, sources, self.size, seed, self.workflow)


async def _source(context: ToolContext, named: str) -> SourceImage:
    """Load an input image. Errors omit its library name, which the chat may not yet know."""
    read, owner = context.services.database.read, context.owner.id
    sources = Sources(context.services.library, context.services.photos, owner)
    if found := await read(records.get_many, owner, [named]):
        return await sources.of_file(named, _readable(context, found[0]))
    if not context.workspace.has(named):
        raise NotFound(f"{named} is neither a library id nor a file in the workspace.")
    content = await asyncio.to_thread(_read, context, named)
    source = await sources.of_content(PurePosixPath(named).name, content)
    # The class of its original may have risen since it was copied, to its usual place or another.
    alike = await read(records.with_content, owner, source.sha256)
    originals = [f for f in alike if working_path(f).rpartition("/")[0] == named.rpartition("/")[0]]
    originals += [file for file in alike if file.mine and file.data_class == "local-only"]
    return replace(source, file=_readable(context, originals[0])) if originals else source


def _readable(context: ToolContext, file: File) -> File:
    if file.data_class not in context.readable:
        raise Forbidden(f"That file is {file.data_class}, which this chat's model may not read.")
    return file


def _read(context: ToolContext, path: str) -> bytes:
    with context.workspace.reading(path) as file:
        return file.read(MAX_FILE_BYTES + 1)


async def _copy(context: ToolContext, file: File) -> str:
    """Copy the image into the workspace if it fits. It is already safe in the library."""
    if "workspace" in context.owner.grants:
        with suppress(FreeholdError, OSError):
            path = f"files/{file.id[-6:]}/image.{file.name.rpartition('.')[2]}"
            await copy_in(context.services.library, file, context.workspace, path)
            return f", with a copy at {path}"
    return ""
