"""The small models that are fetched on first use."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Profile:
    repository: str
    revision: str
    max_tokens: int
    #: It knows only English, and is misled by another script.
    english: bool = True

    @property
    def name(self) -> str:
        return self.repository.partition("/")[2]


EMBEDDERS = {
    "english": Profile(
        "sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41", 384
    ),
    "multilingual": Profile(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
        384,
        english=False,
    ),
}
RERANKER = Profile(
    "cross-encoder/ms-marco-MiniLM-L6-v2", "233902d25c440f23af6f7d6e94d2946bac0bee0a", 384
)
