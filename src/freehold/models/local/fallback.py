"""Choose the best built-in model that this machine can run and can get."""

from collections.abc import Awaitable, Callable

from freehold.models.local.artifacts import SMOLLM3, TINY, Artifact, Choice, usable_memory
from freehold.models.local.download import DownloadRefused

#: SmolLM3's weights and its window take 3 GiB, and the machine needs some for itself.
_SMOLLM3_MEMORY = 5 << 30


async def best_obtainable(
    fetch: Callable[[Artifact], Awaitable[object]], *, last_resort: bool
) -> Choice:
    """Fetch the model that suits this machine's memory, or else SmolLM3, or else `tiny`."""
    memory = usable_memory()
    wanted, reasons = Choice.for_memory(memory), []
    candidates = [wanted.artifact]
    if memory >= _SMOLLM3_MEMORY:
        candidates.append(SMOLLM3)
    if last_resort and wanted.artifact is not TINY:
        candidates.append(TINY)
    for artifact in candidates:
        try:
            await fetch(artifact)
        except DownloadRefused as error:
            reasons.append(str(error))
        else:
            return Choice(name=artifact.name, reason=", and ".join(reasons)) if reasons else wanted
    raise DownloadRefused(", and ".join(reasons))


def upgrade_for(choice: Choice) -> Artifact | None:
    """The model to offer to a home that fell back to `tiny`, if its memory allows a better one."""
    if choice.artifact is not TINY or choice.reason is None:
        return None
    better = Choice.for_memory(usable_memory()).artifact
    return None if better is TINY else better
