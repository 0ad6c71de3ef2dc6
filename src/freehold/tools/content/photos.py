"""Show a model a picture from the workspace."""

import asyncio
from pathlib import PurePosixPath

from freehold.errors import Invalid
from freehold.media.images.photos import MAX_VIEWS, MODEL_SIDE, SMALL_MODEL_SIDE, Views
from freehold.media.images.pictures import header_of
from freehold.models.tokens import IMAGE_TOKENS
from freehold.reader.reader import MAX_FILE_BYTES
from freehold.tools.content.reading import content_at
from freehold.tools.tool import Result, ToolContext


async def show_picture(context: ToolContext, path: str, offset: int) -> Result:
    """Show a picture to a model that can see. `offset` counts the picture's pages or parts."""
    views = await views_at(context, path, offset)
    if not views.pictures:
        raise Invalid(f"{path} has only {views.total} page(s). Read it without an offset.")
    text, last = "The image follows.", offset + len(views.pictures)
    if views.total > 1:
        text = f"It has {views.total} parts. Parts {offset + 1} to {last} follow, as images."
    if last < views.total:
        text += f"\n[For more, continue with offset={last}]"
    return Result(
        text + "".join(f"\n[Not read: {what}]" for what in views.omissions),
        images=[picture.address for picture in views.pictures],
        picture_name=PurePosixPath(path).name,
        omissions=views.omissions,
    )


async def views_of(context: ToolContext, name: str, content: bytes, first: int = 0) -> Views:
    """Return as much of a picture as the run's model should be shown at once."""
    # The web's own formats are shown even on a machine that has no sandbox.
    if header_of(content) is None:
        context.services.reader.sandbox.require(context.workspace)
    count = max(1, min(context.room // IMAGE_TOKENS, MAX_VIEWS))
    side = SMALL_MODEL_SIDE if context.small or count == 1 else MODEL_SIDE
    return await context.services.photos.views(context.owner.id, name, content, side, first, count)


async def views_at(context: ToolContext, path: str, first: int) -> Views:
    content = await asyncio.to_thread(content_at, context, path, MAX_FILE_BYTES)
    return await views_of(context, path, content, first)
