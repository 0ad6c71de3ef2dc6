"""Show a model a picture from the workspace."""

import asyncio

from freehold.media.images import pictures
from freehold.tools.files import content_at
from freehold.tools.tool import Place, Result


async def look_at(place: Place, path: str) -> Result:
    content = await asyncio.to_thread(content_at, place, path, pictures.MAX_BYTES)
    picture = await pictures.verified(path, content)
    return Result("The image follows.", images=[picture.address])
