"""Hold a reply to a llama.cpp grammar on Ollama, which takes none.

Freehold checks each token as it arrives. At one that the grammar forbids, it ends the request, asks
which tokens were likeliest there, and has the model go on from the best one that is allowed. Ollama
still has the prompt cached, so such a turn costs about as much as three tokens.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

import orjson

from freehold.ledger.events import Json
from freehold.models.apis.ollama.chat import CANDIDATES, OllamaParser, text_in
from freehold.models.apis.ollama.matching import Matcher
from freehold.models.apis.request import Request
from freehold.models.apis.stream import NullListener, ReplyParser

Send = Callable[[bytes, ReplyParser], Awaitable[None]]

#: A reply that needs more turns than this counts as cut off.
_MAX_TURNS = 40
#: Ollama lists no candidates beside the token that ends a reply. So the token that is asked for is
#: drawn almost at random, which does not change the list.
_ONE_TOKEN = {"max_tokens": 1, "temperature": 50, "top_k": 40, "top_p": 1, "min_p": 0}
_MAX_DRAWS = 3


class _Turn(Exception):
    """The model's own next token was not taken, so its request must end."""


class _Events(OllamaParser):
    """Hands each event of one request to a function."""

    def __init__(self, take: Callable[[Json], None]) -> None:
        super().__init__(NullListener())
        self._take = take

    def _read_reply(self, event: Json) -> None:
        self.progress += 1
        self._take(event)


class Steering:
    """Feeds `parser` the stream that Ollama would have sent if it had heeded the grammar."""

    def __init__(self, request: Request, grammar: str, parser: ReplyParser, send: Send) -> None:
        self._request, self._parser, self._send = request, parser, send
        self._grammar = Matcher(grammar)
        bias = request.options.get("logit_bias")
        self._favoured: dict[str, float] = dict(bias) if isinstance(bias, list) else {}
        self._text, self._tokens = "", 0
        #: The last event of the latest request, if that ran to its end.
        self._end: Json = {}
        #: The token that the grammar has just forbidden, and whether another has taken its place.
        self._refused, self._is_replaced = "", False

    async def run(self) -> None:
        is_whole = await self._write()
        end = {"done": True, "done_reason": "stop" if is_whole else "length"}
        counts = {"eval_count": self._tokens, "prompt_eval_count": self._prompt_tokens()}
        self._pass_on(end | counts)

    async def _write(self) -> bool:
        """Have the model write the reply. Return whether it is whole."""
        limit = self._request.options.get("max_tokens")
        for turn in range(_MAX_TURNS):
            if limit and self._tokens >= limit:
                break
            self._end, self._refused, self._is_replaced = {}, "", False
            left = {"max_tokens": limit - self._tokens} if limit else {}
            with suppress(_Turn):
                await self._ask(self._take, self._continued(left) if turn else self._request)
            if self._end.get("done_reason") == "length":
                break
            if self._is_replaced:
                continue
            if self._finishes():
                return True
            if not (token := self._best_of(await self._candidates()) or self._way_out()):
                break
            self._add(token)
        return False

    def _take(self, event: Json) -> None:
        text = text_in(event)
        best = "" if self._text else self._best_of(_candidates_in(event))
        if best and best != text:
            self._add(best)
            self._is_replaced = True
            raise _Turn
        if text and not self._grammar.allows(self._text + text):
            self._refused = text
            raise _Turn
        self._add(text)
        if event.get("done"):
            self._end = event

    def _finishes(self) -> bool:
        """Return whether the reply can end here. A token may run on past that end, as `.\\n\\n`."""
        rest = self._grammar.allowed_part(self._text, self._refused)
        if self._grammar.is_complete(self._text):
            return True
        if is_complete := self._grammar.is_complete(self._text + rest):
            self._add(rest)
        return is_complete

    async def _candidates(self) -> dict[str, float]:
        events: list[Json] = []
        for _ in range(_MAX_DRAWS):
            await self._ask(events.append, self._continued(_ONE_TOKEN | {CANDIDATES: True}))
            if found := next(filter(None, map(_candidates_in, events)), None):
                return found
        return {}

    def _best_of(self, candidates: dict[str, float]) -> str:
        favoured = {} if self._text else self._favoured
        ranked = sorted(candidates, key=lambda token: -candidates[token] - favoured.get(token, 0))
        return next((token for token in ranked if self._grammar.allows(self._text + token)), "")

    def _way_out(self) -> str:
        """Return how to go on when no likely token is allowed. Freehold makes no choice itself."""
        part = self._grammar.allowed_part(self._text, self._refused)
        return part + self._grammar.forced(self._text + part)

    def _continued(self, changes: Json) -> Request:
        options = self._request.options | {"logit_bias": None} | changes
        return replace(self._request, options=options, prefill=self._request.prefill + self._text)

    async def _ask(self, take: Callable[[Json], None], request: Request) -> None:
        events = _Events(take)
        await self._send(request.body, events)
        events.finish()

    def _add(self, text: str) -> None:
        if text:
            self._text, self._tokens = self._text + text, self._tokens + 1
            self._pass_on({"response": text})

    def _prompt_tokens(self) -> int | None:
        """Return the size of the first request's prompt, to within a token or two."""
        if not (read := self._end.get("prompt_eval_count")):
            return None
        return int(read - max(0, self._tokens - self._end.get("eval_count", 0)))

    def _pass_on(self, event: Json) -> None:
        self._parser.feed(orjson.dumps(event) + b"\n")


def _candidates_in(event: Json) -> dict[str, float]:
    """Return the likeliest tokens where the event's text begins, each with its log probability."""
    listed = (event.get("logprobs") or [{}])[0].get("top_logprobs") or []
    # A part of a character cannot be sent back, and a control token such as <|im_end|> is no text.
    usable = [one for one in listed if "\ufffd" not in one["token"] and "<|" not in one["token"]]
    return {one["token"]: one["logprob"] for one in usable if one["token"]}
