"""The models that the embedded engine can run, and which of them this home uses."""

from dataclasses import dataclass
from pathlib import Path

import psutil
from pydantic import BaseModel

from freehold.errors import NotFound
from freehold.home import write_atomically

_GIB = 1 << 30


@dataclass(frozen=True)
class Profile:
    name: str
    title: str
    repository: str
    file: str
    context: int
    gigabytes: float
    #: The machine's memory below which a smaller profile is chosen.
    needs_memory: int
    temperature: float = 0.6
    revision: str = "main"
    #: The repository has only safetensors, from which `file` is made.
    converted: bool = False

    def path(self, home: Path) -> Path:
        return home / "models" / self.file

    @property
    def announcement(self) -> str:
        return f"Downloading {self.title} (about {self.gigabytes} GB) from huggingface.co."


DEFAULT = Profile(
    "default",
    "Qwen3.5 4B",
    "unsloth/Qwen3.5-4B-GGUF",
    "Qwen3.5-4B-Q4_K_M.gguf",
    32768,
    2.7,
    7 * _GIB,
)
SMALL = Profile(
    "small", "Qwen3.5 2B", "unsloth/Qwen3.5-2B-GGUF", "Qwen3.5-2B-Q4_K_M.gguf", 16384, 1.3, 3 * _GIB
)
TINY = Profile(
    "tiny",
    "SmolLM2 135M",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "SmolLM2-135M-Instruct-Q8_0.gguf",
    context=8192,
    gigabytes=0.3,
    needs_memory=0,
    temperature=0.1,
    revision="12fd25f77366fa6b3b4b768ec3050bf629380bac",
    converted=True,
)
PROFILES = {profile.name: profile for profile in (DEFAULT, SMALL, TINY)}


class Choice(BaseModel):
    """Kept on disk, so that the model changes only when a person asks."""

    profile: str
    #: Why this is not the default profile, where Freehold made the choice.
    reason: str | None = None

    @classmethod
    def load(cls, home: Path) -> "Choice | None":
        path = home / "models" / "choice.json"
        return cls.model_validate_json(path.read_bytes()) if path.exists() else None

    @classmethod
    def for_memory(cls, memory: int) -> "Choice":
        profile = next(profile for profile in PROFILES.values() if memory >= profile.needs_memory)
        short = f"this machine has only {memory / _GIB:.1f} GiB of memory"
        return cls(profile=profile.name, reason=None if profile is DEFAULT else short)

    def save(self, home: Path) -> None:
        write_atomically(home / "models" / "choice.json", self.model_dump_json().encode())

    @property
    def notice(self) -> str | None:
        if self.reason is None:
            return None
        profile = profile_named(self.profile)
        warning = " It is for trying Freehold out, and is often wrong." if profile is TINY else ""
        return (
            f"Freehold is using the {profile.name} model ({profile.title}), because {self.reason}."
            f"{warning} To upgrade, run: freehold model pull default"
        )


def profile_named(name: str) -> Profile:
    if name not in PROFILES:
        raise NotFound(f"There is no profile {name}. The profiles are {', '.join(PROFILES)}.")
    return PROFILES[name]


def usable_memory() -> int:
    """The machine's memory, or the container's share of it."""
    limit = Path("/sys/fs/cgroup/memory.max")
    share = limit.read_text().strip() if limit.exists() else ""
    total = psutil.virtual_memory().total
    return min(total, int(share)) if share.isdigit() else total
