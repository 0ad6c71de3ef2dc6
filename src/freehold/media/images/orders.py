"""What an image server is asked for, and what comes back."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from freehold.labels import Labels
from freehold.library.records import File, Recipe
from freehold.media.images import pictures
from freehold.media.images.pictures import Picture

MAX_INPUTS = 3
MAX_OUTPUTS = 4
MAX_PROMPT = 32_000

#: It is called with the progress in words, and the share that is done if that is known.
OnProgress = Callable[[str, float | None], None]


@dataclass(frozen=True)
class SourceImage:
    name: str
    picture: Picture
    #: The hash of the original file. `picture` may be a copy of it in another format.
    sha256: str
    #: The original file, if it is in the library.
    file: File | None = None


@dataclass(frozen=True)
class ImageRequest:
    prompt: str
    #: The labels of the prompt. Each source may have its own.
    labels: Labels
    sources: Sequence[SourceImage] = ()
    size: str = ""
    seed: int | None = None
    workflow: str = ""
    #: These are passed on to a server that speaks OpenAI's protocol.
    options: Mapping[str, str] = field(default_factory=dict)

    @property
    def title(self) -> str:
        """The result's file name. It is made from the prompt, so that a search finds it."""
        words = re.sub(r'[\x00-\x20\x7f\\/:*?"<>|\[\]`\s]+', " ", self.prompt)
        return (words if len(words) <= 80 else words[:81].rsplit(" ", 1)[0]).strip(" .") or "Image"


@dataclass(frozen=True)
class ImageResult:
    pictures: Sequence[Picture]
    recipe: Recipe


async def source_of(name: str, content: bytes, file: File | None = None) -> SourceImage:
    picture = await pictures.verified(name, content)
    return SourceImage(name, picture, picture.sha256, file)
