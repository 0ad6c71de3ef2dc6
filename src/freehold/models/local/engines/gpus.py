"""The GPUs that this machine has, and whether any profile would use them."""

from collections.abc import Collection
from pathlib import Path

from freehold.models.local.engines import llama
from freehold.models.local.engines.launch import find_program, output_of
from freehold.settings.models import ProfileSettings

_LEAST_MEMORY = 2 << 30


async def idle_gpus(home: Path, profiles: Collection[ProfileSettings]) -> list[str]:
    """Return the GPUs that no profile would use. With no profiles, another server may use them."""
    present = await _present() if profiles else []
    for profile in profiles:
        if not present or profile.gpu is False:
            continue
        program = profile.engine != "embedded" and find_program(home, profile, llama.PROGRAM)
        if profile.engine == "sglang" or (program and await llama.gpus_of(program)):
            return []
    return present


async def _present() -> list[str]:
    listed = await output_of("nvidia-smi", "--list-gpus")
    lines = (line for line in listed.splitlines() if line.startswith("GPU "))
    return [line.partition(": ")[2].partition(" (UUID")[0] for line in lines] + _of_amd()


def _of_amd() -> list[str]:
    sizes = Path("/sys/class/drm").glob("card[0-9]/device/mem_info_vram_total")
    memories = (int(size.read_text()) for size in sizes)
    return [f"AMD with {memory >> 30} GiB" for memory in memories if memory >= _LEAST_MEMORY]
