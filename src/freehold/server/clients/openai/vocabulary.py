"""Turn the token ids of OpenAI's embedding models back into text. LangChain sends those."""

import base64
import logging
from pathlib import Path

from freehold.errors import Invalid
from freehold.processes.download import build_once, download_files
from freehold.server.clients.vectors import MAX_CHARACTERS

#: This model on the hub has OpenAI's vocabulary. Each line of the file has a token in base64, and
#: then its id, which is the line's position.
_REPOSITORY, _FILE = "microsoft/Phi-3-small-8k-instruct", "cl100k_base.tiktoken"

log = logging.getLogger(__name__)


def decode(home: Path, arrays: list[list[int]]) -> list[str]:
    # Few homes need the vocabulary, so it is fetched on demand, and not kept in memory.
    (home / "models").mkdir(exist_ok=True)
    build_once(vocabulary := home / "models" / _FILE, _download)
    tokens = vocabulary.read_bytes().split()[::2]
    texts = []
    for ids in arrays:
        if min(ids) < 0 or max(ids) >= len(tokens):
            raise Invalid("input: these are not token ids of OpenAI's cl100k_base. Send the text.")
        # A client that cuts a text into parts may cut inside a character.
        texts.append(b"".join(base64.b64decode(tokens[n]) for n in ids).decode(errors="replace"))
        if len(texts[-1]) > MAX_CHARACTERS:
            raise Invalid(f"input: a text has at most {MAX_CHARACTERS:,} characters.")
    return texts


def _download(staging: Path) -> Path:
    log.info("Downloading %s from the model hub, to read a client's token ids.", _FILE)
    download_files(_REPOSITORY, "main", [_FILE], staging)
    return staging / _FILE
