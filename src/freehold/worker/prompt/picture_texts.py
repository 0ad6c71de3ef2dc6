"""Read the text in a chat's earlier pictures, for a model that cannot see images.

They came while the chat had another model, before this one refused them, or from a tool server.
"""

import base64

from freehold.context.prompt import Prompt
from freehold.errors import FreeholdError
from freehold.ledger.events import NotRead, PicturesRead
from freehold.media.images.photos import PictureText
from freehold.models import tokens
from freehold.tools.tool import ToolContext

#: Each picture takes seconds, while the person waits.
_MAX_PICTURES = 8
_TOO_MANY = PictureText("", f"the picture, because only the newest {_MAX_PICTURES} are read")


async def read_pictures(context: ToolContext, prompt: Prompt) -> PicturesRead:
    pictures = prompt.pictures_without_text()
    names = [name for name, _ in pictures]
    found = await _texts(context, [address for _, address in pictures[-_MAX_PICTURES:]])
    found = [_TOO_MANY] * (len(names) - len(found)) + found
    share = context.room / max(1, sum(bool(one.text) for one in found))
    lines, not_read = [], []
    for name, one in zip(names, found, strict=True):
        text = context.services.vault.mask(one.text, context.owner.id)
        not_read.append(NotRead(name=name, what=one.omission))
        if (start := tokens.head(text, share)) != text:
            not_read.append(NotRead(name=name, what="the end of its text, for lack of room"))
            start += "\n(The rest is left out. Read the file again for all of it.)"
        lines.append(
            f"The text in {name}:\n{start}" if text else f"Not read in {name}: {one.omission}."
        )
    note = "\n".join(
        ["You cannot see this chat's images. OCR has looked for text in them.", *lines]
    )
    return PicturesRead(note=note if lines else "", not_read=not_read)


async def _texts(context: ToolContext, addresses: list[str]) -> list[PictureText]:
    """Return the text of each picture. A failure is named there, and does not end the chat."""
    if not addresses:
        return []
    context.progress("Reading the text in the pictures", None)
    try:
        context.services.reader.sandbox.require(context.workspace)
        contents = [base64.b64decode(address.partition(",")[2]) for address in addresses]
        return await context.services.photos.texts(contents)
    except (FreeholdError, ValueError) as error:
        what = f"the picture, and any text in it. {error}".rstrip(".")
        return [PictureText("", what)] * len(addresses)
    finally:
        context.progress("", None)
