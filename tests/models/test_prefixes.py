"""The prefix cache, on the real engine."""

import gguf
import pytest
from gguf.scripts.gguf_new_metadata import MetadataDetails, copy_with_new_metadata

from freehold.models.local.artifacts import TINY
from tests.support.installation import eventually
from tests.support.strict import TEMPLATE

pytestmark = pytest.mark.xdist_group("engine")


class Talk:
    """A chat of some hundreds of tokens, all its own, with greedy replies."""

    def __init__(self, user, topic):
        self.user, self.messages = user, []
        self.say(" ".join(f"The {topic} number {n} is here." for n in range(30)))

    def say(self, text="Go on."):
        self.messages.append({"role": "user", "content": text})
        options = {"temperature": 0, "max_tokens": 12}
        reply = self.user.act(
            "/v1/chat/completions", model="plain", messages=self.messages, **options
        )
        self.messages.append(reply["choices"][0]["message"])
        self.run = self.user.run(reply["id"].removeprefix("chatcmpl-"))
        return self.run["context"]["cached_share"]


@pytest.fixture
def freehold(embedded):
    embedded.write("agents/plain.md", "Be brief.")
    return embedded


def files(freehold, talk=None):
    found = freehold.home.glob(f"cache/prefixes/{talk.run['chat_id'] if talk else '*'}.*")
    return [path for path in found if not path.name.startswith("opening-")]


def test_a_prefix_survives_a_crash_but_not_damage_other_weights_or_deletion(freehold):
    user = freehold.start().user()
    kept, damaged, changed, deleted = talks = [
        Talk(user, topic) for topic in ("cat", "oak", "cup", "map")
    ]
    eventually(lambda: len(files(freehold)) == 4)
    user.delete(f"/api/chats/{deleted.run['chat_id']}")
    assert [len(files(freehold, talk)) for talk in talks] == [1, 1, 1, 0]
    with files(freehold, damaged)[0].open("r+b") as file:
        file.seek(-1000, 2)
        file.write(b"damage")

    freehold.crash()
    assert kept.say() > 0.8
    assert damaged.say() < 0.2
    assert damaged.say() > 0.8

    freehold.stop()
    with TINY.path(freehold.home).open("r+b") as file:
        file.seek(-1000, 2)
        file.write(b"\1")
    freehold.start()
    assert changed.say() < 0.1


def test_interleaved_chats_come_back_from_memory_and_never_from_another_person(freehold):
    freehold.configure("[engine]\ndisk_cache_mib = 0")
    user = freehold.start().user()
    talks = [Talk(user, topic) for topic in ("cat", "oak", "cup")]
    assert [talk.say() > 0.8 for talk in talks] == [True] * 3
    # Only the agent's short opening is shared.
    assert Talk(freehold.user(), "cup").run["context"]["cached_tokens"] < 15
    assert files(freehold) == []


def test_the_disk_tier_is_bounded_and_drops_the_least_recently_used(freehold):
    freehold.configure("[engine]\nmemory_cache_mib = 0\ndisk_cache_mib = 16")
    user = freehold.start().user()
    first, second = Talk(user, "cat"), Talk(user, "oak")
    assert first.say() > 0.8
    third = Talk(user, "cup")
    freehold.stop()
    assert [len(files(freehold, talk)) for talk in (first, second, third)] == [1, 0, 1]
    assert sum(path.stat().st_size for path in files(freehold)) <= 16 << 20


def test_a_template_that_drops_earlier_reasoning_is_made_to_keep_it(freehold, weights):
    source = gguf.GGUFReader(weights)
    writer = gguf.GGUFWriter(TINY.path(freehold.home), "llama")
    copy_with_new_metadata(
        source,
        writer,
        {"tokenizer.chat_template": MetadataDetails(gguf.GGUFValueType.STRING, TEMPLATE)},
        [],
    )
    user = freehold.start().user()

    turn = [
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": "Hi", "reasoning_content": "A long thought. " * 50},
        {"role": "user", "content": "Again"},
    ]
    assert (
        user.act("/v1/chat/completions", model="embedded", messages=turn, max_tokens=1)["usage"][
            "prompt_tokens"
        ]
        > 200
    )
    [asked] = user.ledger(Talk(user, "cat").run["id"], "model.requested")
    assert asked["dialect"]["reasoning_field"] == "reasoning_content"
