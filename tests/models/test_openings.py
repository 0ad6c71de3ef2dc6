"""Fixed prompts that are read ahead of time and shared, on the real engine."""

import asyncio
import struct
from contextlib import asynccontextmanager

import pytest

from freehold.models.apis.stream import NullListener
from freehold.models.local.artifacts import BUILT_IN, TINY
from freehold.models.local.engines.engine import Engine
from freehold.models.local.prefixes.opening import OWN_TEXT, Opening, Thread
from freehold.models.local.prefixes.tiers import Tiers
from freehold.models.transport import open_session
from freehold.settings.models import EngineSettings, ProfileSettings

pytestmark = pytest.mark.xdist_group("engine")

SECRET = "The key is under the zebra statue, beside the back door of the old mill."


@pytest.fixture
def home(tmp_path, weights):
    (tmp_path / "models").mkdir()
    TINY.path(tmp_path).symlink_to(weights)
    return tmp_path


@asynccontextmanager
async def running(home):
    tiers, profile = Tiers(home, EngineSettings()), ProfileSettings(artifact="tiny", context=2048)
    async with open_session() as http:
        engine = Engine(http, home, "tiny", profile, BUILT_IN, tiers)
        try:
            await engine.launch()
            yield engine.endpoint
        finally:
            await engine.stop()
            tiers.close()


def request(endpoint, topic, text):
    rules = " ".join(f"Rule {n} is about the {topic}." for n in range(20))
    messages = [{"role": "system", "content": rules}, {"role": "user", "content": text}]
    return endpoint.request(messages, [], {"max_tokens": 6, "temperature": 0}, "anyone")


def opening(endpoint, topic):
    return Opening(request(endpoint, topic, OWN_TEXT))


async def ask(endpoint, owner, topic, chat=""):
    thread = Thread(owner, chat, bool(chat), opening(endpoint, topic))
    return await endpoint.reply(request(endpoint, topic, SECRET), NullListener(), thread)


def kept(home):
    return list(home.glob("cache/prefixes/opening-*"))


def test_an_opening_is_shared_between_people_and_restarts_but_their_own_text_is_not(home):
    async def scenario():
        async with running(home) as endpoint:
            cold = await endpoint.reply(request(endpoint, "cat", SECRET), NullListener(), None)
            await endpoint.warm(opening(endpoint, "cat"))
            first = await ask(endpoint, "first", "cat", "one")
            assert first.text == cold.text
            assert 150 < first.cached_tokens < first.prompt_tokens - 15
            shared = first.cached_tokens
            # The same words from another person are read again.
            assert (await ask(endpoint, "second", "cat", "two")).cached_tokens == shared

            # A request keeps an opening that nobody has warmed. A one-off leaves nothing else.
            other = (await ask(endpoint, "first", "oak")).cached_tokens
            assert (await ask(endpoint, "first", "oak")).cached_tokens == other > 150
            assert (await ask(endpoint, "first", "cat", "one")).cached_tokens > shared + 15
            tokens = (await endpoint.probe.ask("/tokenize", {"content": SECRET}))["tokens"]
        secret = struct.pack("8i", *tokens[2:10])
        holding = [p for p in home.glob("cache/prefixes/*") if secret in p.read_bytes()]
        assert sorted(path.name.split(".")[0] for path in holding) == ["one", "two"]
        files = {path: path.stat().st_ino for path in kept(home)}
        assert len(files) == 2

        async with running(home) as endpoint:
            assert (await ask(endpoint, "third", "cat", "three")).cached_tokens == shared
        assert {path: path.stat().st_ino for path in kept(home)} == files, "it was read again"

    asyncio.run(scenario())


def test_warming_gives_way_to_a_request_and_goes_on_afterwards(home):
    async def scenario():
        async with running(home) as endpoint:
            steps, begun, send = [], asyncio.Event(), endpoint.probe.ask

            async def watched(path, body=None, **options):
                answer = await send(path, body, **options)
                if path == "/completion":
                    steps.append(answer["timings"]["prompt_n"])
                    begun.set()
                return answer

            endpoint.probe.ask = watched
            warming = asyncio.create_task(endpoint.warm(opening(endpoint, "cat")))
            await begun.wait()
            warming.cancel()
            stranger = Thread("second", "two", saved=False)
            reply = await endpoint.reply(request(endpoint, "oak", SECRET), NullListener(), stranger)
            assert (reply.cached_tokens, kept(home)) == (0, [])
            assert sum(steps) < 100

            await endpoint.warm(opening(endpoint, "cat"))
            assert (await ask(endpoint, "first", "cat")).cached_tokens == sum(steps) > 150

    asyncio.run(scenario())
