"""Weights, and where they come from. Four are built in, and a home chooses one of those."""

import re
from pathlib import Path
from typing import Literal

import psutil
from pydantic import BaseModel, Field, InstanceOf

from freehold.errors import ModelError, Unavailable
from freehold.home import resolve_path, write_atomically
from freehold.models.tuning import Card
from freehold.settings import Settings
from freehold.settings.models import ArtifactSettings, Sampling
from freehold.settings.page import PagePath, path_for_use

_GIB = 1 << 30

Quantisation = Literal["Q8_0", "Q4_K_M"]


class Original(BaseModel, frozen=True):
    """The makers' own safetensors, from which Freehold can make a GGUF."""

    repository: str
    revision: str = "main"
    files: list[str]
    #: The total size of the safetensors, in bytes.
    size: int
    quantisation: Quantisation


class Artifact(BaseModel, frozen=True):
    name: str
    title: str
    #: The path of the weights. A relative one is in the home's `models` folder.
    place: str
    #: The same path, if it was given on the page.
    page_path: InstanceOf[PagePath] | None = Field(default=None, exclude=True)
    #: It is None for weights that the operator supplied.
    repository: str | None = None
    #: With None, the whole repository is downloaded.
    file: str | None = None
    revision: str = "main"
    #: These are converted if `repository` is their own, or if the hub refuses `repository`.
    original: Original | None = None
    #: The weights that let the model see images. The model also runs without them.
    projector: "Artifact | None" = None
    gigabytes: float | None = None
    context: int = 32768
    card: Card = Card()
    can_think: bool = False
    #: The default for its profiles. It is on only where a gain has been measured.
    speculation: str = "none"

    def path(self, home: Path) -> Path:
        return home / "models" / self.place

    def path_to_load(self, home: Path) -> Path:
        """Return the path, after checking again that one from the page is within its limits."""
        try:
            return path_for_use(home, self.page_path) if self.page_path else self.path(home)
        except Unavailable as error:
            raise ModelError(f"The weights {self.name} cannot be loaded: {error}") from None

    @property
    def total_gigabytes(self) -> float:
        parts = filter(None, (self, self.projector))
        return round(sum(part.gigabytes or 0 for part in parts), 1)

    @property
    def announcement(self) -> str:
        total = self.total_gigabytes
        size = f" (about {total} GB)" if self.gigabytes else ""
        announcement = f"Downloading {self.title}{size} from huggingface.co."
        if self.original and self.original.repository != self.repository:
            announcement += (
                f" If that is refused, its makers' weights ({self.original.size / 1e9:.1f} GB) "
                "are downloaded and converted."
            )
        return announcement


_QWEN_CARD = Card(
    plain=Sampling(temperature=0.7, top_p=0.8, top_k=20, min_p=0, presence_penalty=1.5),
    thinking=Sampling(temperature=1, top_p=0.95, top_k=20, min_p=0, presence_penalty=1.5),
)
_DESCRIPTIONS = ["config.json", "tokenizer.json", "tokenizer_config.json"]


def _qwen(name: str, size: str, context: int, gigabytes: float) -> Artifact:
    file, repository = f"Qwen3.5-{size}-Q4_K_M.gguf", f"unsloth/Qwen3.5-{size}-GGUF"
    projector = Artifact(
        name=f"{name}-projector",
        title=f"Qwen3.5 {size} vision projector",
        place=f"Qwen3.5-{size}-mmproj-F16.gguf",
        repository=repository,
        file="mmproj-F16.gguf",
        gigabytes=0.7,
    )
    return Artifact(
        name=name,
        title=f"Qwen3.5 {size}",
        place=file,
        repository=repository,
        file=file,
        projector=projector,
        context=context,
        gigabytes=gigabytes,
        card=_QWEN_CARD,
        can_think=True,
    )


DEFAULT, SMALL = _qwen("default", "4B", 32768, 2.7), _qwen("small", "2B", 16384, 1.3)
SMOLLM3 = Artifact(
    name="smollm3",
    title="SmolLM3 3B",
    place="SmolLM3-Q4_K_M.gguf",
    repository="ggml-org/SmolLM3-3B-GGUF",
    file="SmolLM3-Q4_K_M.gguf",
    original=Original(
        repository="HuggingFaceTB/SmolLM3-3B",
        files=[
            *_DESCRIPTIONS,
            "chat_template.jinja",
            "model-00001-of-00002.safetensors",
            "model-00002-of-00002.safetensors",
        ],
        size=6_150_235_008,
        quantisation="Q4_K_M",
    ),
    gigabytes=1.9,
    context=16384,
    card=Card(plain=Sampling(temperature=0.6, top_p=0.95)),
    can_think=True,
)
TINY = Artifact(
    name="tiny",
    title="SmolLM2 135M",
    place="SmolLM2-135M-Instruct-Q8_0.gguf",
    repository="HuggingFaceTB/SmolLM2-135M-Instruct",
    original=Original(
        repository="HuggingFaceTB/SmolLM2-135M-Instruct",
        revision="12fd25f77366fa6b3b4b768ec3050bf629380bac",
        files=[*_DESCRIPTIONS, "model.safetensors"],
        size=269_060_552,
        quantisation="Q8_0",
    ),
    gigabytes=0.3,
    context=8192,
    card=Card(plain=Sampling(temperature=0.1)),
    speculation="ngram",
)
BUILT_IN = {artifact.name: artifact for artifact in (DEFAULT, SMALL, SMOLLM3, TINY)}


def artifacts_of(home: Path, settings: Settings) -> dict[str, Artifact]:
    return BUILT_IN | {n: artifact_of(home, n, table) for n, table in settings.artifacts.items()}


def artifact_of(home: Path, name: str, table: ArtifactSettings) -> Artifact:
    # Another revision or file is another download, so a change of settings is never missed.
    source = "--".join(filter(None, [table.repository, table.revision, table.file]))
    place = resolve_path(home, table.path) if table.path else source.replace("/", "--")
    projector = None
    if table.projector:
        alone = table.model_copy(update={"file": table.projector, "projector": None})
        projector = artifact_of(home, f"{name} vision projector", alone)
    fields = table.model_dump(exclude={"path", "projector"})
    if isinstance(table.path, PagePath):
        fields["page_path"] = table.path
    return Artifact(name=name, title=name, place=str(place), projector=projector, **fields)


def parts_of(file: str) -> list[str]:
    """Return the names of all the parts of a split GGUF, given its first. Most have only one."""
    if split := re.fullmatch(r"(.*)-00001-of-(\d{5})\.gguf", file):
        return [f"{split[1]}-{n:05}-of-{split[2]}.gguf" for n in range(1, int(split[2]) + 1)] or [
            file
        ]
    return [file]


def delete_unused(home: Path, artifact: Artifact, others: dict[str, Artifact]) -> None:
    """Delete an artifact's downloaded files, but for those that one of the others has too."""
    used = {part.place for one in others.values() for part in (one, one.projector) if part}
    for part in (artifact, artifact.projector):
        if part and part.repository and part.file and part.place not in used:
            for place in parts_of(part.place):
                (home / "models" / place).unlink(missing_ok=True)


def has_built_in(home: Path) -> bool:
    """Return whether this machine has fetched one of the built-in models."""
    return bool(Choice.load(home)) or any(one.path(home).exists() for one in BUILT_IN.values())


class Choice(BaseModel, validate_by_name=True, serialize_by_alias=True):
    """The built-in model that a home uses.

    What Freehold picked for this machine is saved beside the weights, so it stays the same and is
    copied with them. What an admin chose is the setting `built_in_model`, and comes first.
    """

    name: str = Field(alias="profile")
    #: Why this is not the default one, where Freehold made the choice.
    reason: str | None = None

    @classmethod
    def load(cls, home: Path, chosen: str | None = None) -> "Choice | None":
        if chosen:
            return cls(name=chosen)
        path = home / "models" / "choice.json"
        return cls.model_validate_json(path.read_bytes()) if path.exists() else None

    @classmethod
    def of(cls, home: Path, chosen: str | None = None) -> "Choice":
        return cls.load(home, chosen) or cls.for_memory(usable_memory())

    @classmethod
    def for_memory(cls, memory: int) -> "Choice":
        if memory >= 7 * _GIB:
            return cls(name=DEFAULT.name, reason=None)
        artifact = SMALL if memory >= 3 * _GIB else TINY
        reason = f"this machine has only {memory / _GIB:.1f} GiB of memory"
        return cls(name=artifact.name, reason=reason)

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
        warning = (
            " It is for trying Freehold out, and is often wrong." if self.name == "tiny" else ""
        )
        advice = (
            "To use the default one anyway, run: freehold model use default"
            if self.name == self.for_memory(usable_memory()).name
            else "To try for a better one, run: freehold model upgrade"
        )
        return (
            f"Freehold is using the {self.name} model ({self.artifact.title}), because "
            f"{self.reason}.{warning} {advice}"
        )


def usable_memory() -> int:
    """Return the machine's memory, or the container's share of it."""
    limit = Path("/sys/fs/cgroup/memory.max")
    share = limit.read_text().strip() if limit.exists() else ""
    total = psutil.virtual_memory().total
    return min(total, int(share)) if share.isdigit() else total
