"""An embeddings server's answers, for tests that need no real model: a word is a direction."""

import math
import re
import zlib

from freehold.search.baseline import UNRELATED
from tests.support.model import MARK

#: Words that mean the same.
ALIKE = {"furnace": "boiler", "feline": "cat"}


class Embedder:
    def __init__(self, model, width=512, offset=0):
        """An `offset` raises every cosine, as in models that find all texts somewhat alike."""
        #: What it was sent, apart from the fixed texts that every query is compared with.
        self.texts = []
        self.width, self.offset = width, offset
        self.settings = f'[embeddings]\nurl = "{model.url}"\n'
        model.pages["/v1/embeddings"] = self

    def __call__(self, body):
        self.texts += [text for text in body["input"] if text not in UNRELATED]
        return {"data": [{"embedding": self._vector(text)} for text in body["input"]]}

    def _vector(self, text):
        vector = [0] * self.width
        # A script's name is random, and would now and then share a direction with a real word.
        for word in re.findall(r"\w{3,}", MARK.sub("script", text).lower()):
            vector[zlib.crc32(ALIKE.get(word, word).encode()) % self.width] += 1
        length = math.hypot(*vector) or 1
        return [value / length + self.offset for value in vector]


def searching(model):
    """The settings for search with no download."""
    return f"{Embedder(model).settings}[rerank]\nenabled = false\n"
