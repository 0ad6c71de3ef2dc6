"""Keep what a tool has made or fetched in its owner's library."""

import base64
import io
import re
from dataclasses import replace
from typing import BinaryIO

from freehold.errors import FreeholdError
from freehold.labels import Labels
from freehold.library.records import File
from freehold.media.images import pictures
from freehold.tools.content.photos import views_of
from freehold.tools.tool import Result, ToolContext

_NOT_PLAIN = re.compile(r"[\[\]\\`<]")


async def archive(
    context: ToolContext, name: str, content: BinaryIO, read: Labels | None = None
) -> File:
    """Add a private file to the library. `read` has the labels that the call has added."""
    labels = context.labels | (read or Labels())
    return await context.services.library.add(context.owner, name, content, "private", labels)


def shown(image: File) -> str:
    return f"![{_NOT_PLAIN.sub(' ', image.name)}]({image.link})"


async def archive_images(context: ToolContext, result: Result, title: str, read: Labels) -> Result:
    """Verify and archive a result's images. The call has happened, so nothing here fails it."""
    # What policy keeps from the model must not be in the library for it to fetch.
    keeps = "library" in context.owner.grants and not context.calls.first.redacted
    lines, images = [result.text], []
    for number, address in enumerate(result.images, 1):
        try:
            content = base64.b64decode(address.partition(",")[2])
            picture = await pictures.verified(f"Image {number}", content)
            views = await views_of(context, f"Image {number}", content)
            images += [view.address for view in views.pictures]
            if keeps:
                name = f"{title}.{picture.format}"
                file = await archive(context, name, io.BytesIO(content), read)
                lines.append(f"In the library as {file.id}: {shown(file)}")
        except FreeholdError as error:
            lines.append(f"[Not kept. {error}]")
    return replace(result, text="\n".join(lines), images=images, picture_name=title)
