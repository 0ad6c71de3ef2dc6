"""Weights, and where they come from. Three are built in, and a home chooses one of those."""

from pathlib import Path

import psutil
from pydantic import BaseModel, Field

from freehold.home import located, write_atomically
from freehold.settings import Settings

_GIB = 1 << 30


class Artifact(BaseModel, frozen=True):
    name: str
    title: str
    #: In the home's `models` folder, unless it is absolute.
    place: str
    #: None for weights that the operator put there.
    repository: str | None = None
    #: None for the whole repository.
    file: str | None = None
    revision: str = "main"
    #: The repository has only safetensors, from which `file` is made.
    converted: bool = False
    gigabytes: float | None = None
    context: int = 32768
    temperature: float = 0.6
    #: For a profile that does not say. It is on only where a gain has been measured.
    speculation: str = "none"

    def path(self, home: Path) -> Path:
        return home / "models" / self.place

    @property
    def announcement(self) -> str:
        size = f" (about {self.gigabytes} GB)" if self.gigabytes else ""
        return f"Downloading {self.title}{size} from huggingface.co."


def _qwen(name: str, size: str, context: int, gigabytes: float) -> Artifact:
    file = f"Qwen3.5-{size}-Q4_K_M.gguf"
    return Artifact(
        name=name,
        title=f"Qwen3.5 {size}",
        place=file,
        repository=f"unsloth/Qwen3.5-{size}-GGUF",
        file=file,
        context=context,
        gigabytes=gigabytes,
    )


DEFAULT, SMALL = _qwen("default", "4B", 32768, 2.7), _qwen("small", "2B", 16384, 1.3)
TINY = Artifact(
    name="tiny",
    title="SmolLM2 135M",
    place="SmolLM2-135M-Instruct-Q8_0.gguf",
    repository="HuggingFaceTB/SmolLM2-135M-Instruct",
    file="SmolLM2-135M-Instruct-Q8_0.gguf",
    revision="12fd25f77366fa6b3b4b768ec3050bf629380bac",
    converted=True,
    gigabytes=0.3,
    context=8192,
    temperature=0.1,
    speculation="ngram",
)
BUILT_IN = {artifact.name: artifact for artifact in (DEFAULT, SMALL, TINY)}


def artifacts_of(home: Path, settings: Settings) -> dict[str, Artifact]:
    found = dict(BUILT_IN)
    for name, table in settings.artifacts.items():
        # Another revision or file is another download, so a change of settings is never missed.
        source = "--".join(filter(None, [table.repository, table.revision, table.file]))
        place = located(home, table.path) if table.path else source.replace("/", "--")
        found[name] = Artifact(
            name=name, title=name, place=str(place), **table.model_dump(exclude={"path"})
        )
    return found


class Choice(BaseModel, validate_by_name=True, serialize_by_alias=True):
    """Kept on disk, so that the model changes only when a person asks."""

    name: str = Field(alias="profile")
    #: Why this is not the default one, where Freehold made the choice.
    reason: str | None = None

    @classmethod
    def load(cls, home: Path) -> "Choice | None":
        path = home / "models" / "choice.json"
        return cls.model_validate_json(path.read_bytes()) if path.exists() else None

    @classmethod
    def of(cls, home: Path) -> "Choice":
        return cls.load(home) or cls.for_memory(usable_memory())

    @classmethod
    def for_memory(cls, memory: int) -> "Choice":
        artifact = DEFAULT if memory >= 7 * _GIB else SMALL if memory >= 3 * _GIB else TINY
        short = f"this machine has only {memory / _GIB:.1f} GiB of memory"
        return cls(name=artifact.name, reason=None if artifact is DEFAULT else short)

    @property
    def artifact(self) -> Artifact:
        return BUILT_IN[self.name]

    def save(self, home: Path) -> None:
        (home / "models").mkdir(exist_ok=True)
        write_atomically(home / "models" / "choice.json", self.model_dump_json().encode())

    @property
    def notice(self) -> str | None:
        if self.reason is None:
            return None
        warning = " It is for trying Freehold out, and is often wrong." * (self.artifact is TINY)
        return (
            f"Freehold is using the {self.name} model ({self.artifact.title}), because "
            f"{self.reason}.{warning} To upgrade, run: freehold model use default"
        )


def usable_memory() -> int:
    """The machine's memory, or the container's share of it."""
    limit = Path("/sys/fs/cgroup/memory.max")
    share = limit.read_text().strip() if limit.exists() else ""
    total = psutil.virtual_memory().total
    return min(total, int(share)) if share.isdigit() else total
