"""The small models that are fetched on first use."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Profile:
    repository: str
    revision: str
    max_tokens: int

    @property
    def name(self) -> str:
        return self.repository.partition("/")[2]


#: A text's vector is those of both models, end to end. The first is the better in English, and the
#: second across languages. Together they find more than either, and cost less than a larger one.
EMBEDDERS = (
    Profile(
        "ibm-granite/granite-embedding-97m-multilingual-r2",
        "d0638e6c9b1f30388df3fd3187951b547c422883",
        512,
    ),
    Profile(
        "ibm-granite/granite-embedding-107m-multilingual",
        "d6cffd338414d6a1c1f5decfad5fec62eebc90d5",
        512,
    ),
)
EMBEDDER_NAME = "granite-embedding-97m-107m"
#: It knows only English.
RERANKER = Profile(
    "cross-encoder/ms-marco-MiniLM-L6-v2", "233902d25c440f23af6f7d6e94d2946bac0bee0a", 384
)
