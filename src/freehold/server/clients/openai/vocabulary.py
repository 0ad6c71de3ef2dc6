"""Turn the token ids of OpenAI's embedding models back into text. LangChain sends those.

The file beside this one is the vocabulary of OpenAI's tiktoken (MIT licence), unchanged but for
compression. Each line has a token in base64, and then its id, which is the line's position.
"""

import base64
import lzma
from pathlib import Path

from freehold.errors import Invalid
from freehold.server.clients.vectors import MAX_CHARACTERS

VOCABULARY = Path(__file__).with_name("cl100k_base.tiktoken.xz")


def decode(arrays: list[list[int]]) -> list[str]:
    # Few homes need the vocabulary, so it is not kept in memory.
    tokens = lzma.decompress(VOCABULARY.read_bytes()).split()[::2]
    texts = []
    for ids in arrays:
        if min(ids) < 0 or max(ids) >= len(tokens):
            raise Invalid("input: these are not token ids of OpenAI's cl100k_base. Send the text.")
        # A client that cuts a text into parts may cut inside a character.
        texts.append(b"".join(base64.b64decode(tokens[n]) for n in ids).decode(errors="replace"))
        if len(texts[-1]) > MAX_CHARACTERS:
            raise Invalid(f"input: a text has at most {MAX_CHARACTERS:,} characters.")
    return texts
