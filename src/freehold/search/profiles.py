"""The small models that are fetched on first use."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Profile:
    repository: str
    revision: str
    max_tokens: int
    #: Whether it stays loaded when idle, because chats wait for it and it takes seconds to start.
    stays: bool = False

    @property
    def name(self) -> str:
        return self.repository.partition("/")[2]


#: The small and the large model of `blend.py`. Their repr is part of `Embedder.identity`.
EMBEDDERS = (
    Profile(
        "ibm-granite/granite-embedding-97m-multilingual-r2",
        "d0638e6c9b1f30388df3fd3187951b547c422883",
        512,
        stays=True,
    ),
    Profile(
        "ibm-granite/granite-embedding-311m-multilingual-r2",
        "44399559930365213510b1ee2eb15ded83374f0e",
        512,
        stays=True,
    ),
)
EMBEDDER_NAME = "granite-embedding-97m-311m-r2"
#: The reranker understands only English.
RERANKER = Profile(
    "cross-encoder/ms-marco-MiniLM-L6-v2", "233902d25c440f23af6f7d6e94d2946bac0bee0a", 384
)
