"""The prefix cache on the real engine. Run: python -m bench.prefix_cache [MODELS_FOLDER]

It downloads the tiny profile, unless it is given the `models` folder of a home.
"""

import random
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import openai

from tests.support.installation import Installation, eventually

WORDS = ["garden", "roof", "water", "market", "letter", "bridge", "winter", "school", "river"]
QUESTION = {"role": "user", "content": "What is the capital of France?"}


@dataclass
class Turn:
    seconds: float
    text: str
    tokens: int
    cached: int

    def __str__(self) -> str:
        share = f"{self.cached} of {self.tokens} tokens cached ({self.cached / self.tokens:.1%})"
        return f"first token in {self.seconds:.2f} s, {share}"


def ask(freehold: Installation, key: str, messages: list[dict[str, str]]) -> Turn:
    eventually(lambda: freehold.client(key).get("/healthz").is_success)
    with openai.OpenAI(base_url=f"{freehold.url}/v1", api_key=key) as client:
        create, texts, first = client.chat.completions.create, [], 0.0
        began = time.perf_counter()
        for chunk in create(
            model="supervisor",
            messages=messages,
            temperature=0,
            max_tokens=40,
            stream=True,
            stream_options={"include_usage": True},
        ):
            texts += [choice.delta.content for choice in chunk.choices if choice.delta.content]
            if texts and not first:
                first = time.perf_counter() - began
    context = freehold.client(key).run(chunk.id.removeprefix("chatcmpl-"))["context"]
    return Turn(first, "".join(texts), context["tokens"], context["cached_tokens"])


def new_chat(freehold: Installation, key: str, seed: int, notes: int) -> list[dict[str, str]]:
    """Return the messages of its second turn."""
    chance = random.Random(seed)
    text = " ".join(
        f"The {chance.choice(WORDS)} is by the {chance.choice(WORDS)}." for _ in range(notes)
    )
    opening = {"role": "user", "content": f"{text}\n\nWhat is the capital of Spain?"}
    return [opening, {"role": "assistant", "content": ask(freehold, key, [opening]).text}, QUESTION]


def main() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))

        def home(name: str, copy_of: Installation | None = None) -> Installation:
            if copy_of:
                shutil.copytree(copy_of.home, folder / name, ignore=shutil.ignore_patterns("links"))
            return stack.enter_context(closing(Installation(folder / name)))

        live = home("live")
        if len(sys.argv) > 1:
            shutil.copytree(sys.argv[1], live.home / "models")
        else:
            live.run("model", "pull", "tiny")
        key = live.start().user().key
        second_turn = new_chat(live, key, seed=0, notes=330)
        eventually(lambda: list(live.home.glob("cache/prefixes/*.*")))

        # Each copy is the home as a crash would leave it.
        restarted, cold, changed = (home(name, live) for name in ("restarted", "cold", "changed"))
        restarted.start()
        eventually(lambda: restarted.client(key).get("/healthz").is_success)
        # The prompt holds the time, so both must be asked within one minute.
        eventually(lambda: time.localtime().tm_sec < 50)
        warm_turn, restored_turn = ask(live, key, second_turn), ask(restarted, key, second_turn)
        restarted.stop()
        shutil.rmtree(cold.home / "cache")
        cold_turn = ask(cold.start(), key, second_turn)
        cold.stop()
        print(f"No restart: {warm_turn}\nRestarted: {restored_turn}\nCold: {cold_turn}")
        print(f"Restarted is {cold_turn.seconds / restored_turn.seconds:.0f} times as fast as cold")
        print(f"Same output as without the restart: {restored_turn.text == warm_turn.text}")

        with next(changed.home.glob("models/*.gguf")).open("r+b") as weights:
            weights.seek(-1000, 2)
            weights.write(b"\1")
        print(f"Changed weights: {ask(changed.start(), key, second_turn)}")
        changed.stop()

        chats = [new_chat(live, key, seed, notes=150) for seed in range(1, 10)]
        for label in ("from memory", "from disk, after a restart"):
            turns = [ask(live, key, chat) for chat in chats]
            worst = min(turns, key=lambda turn: turn.cached / turn.tokens)
            print(f"Nine interleaved chats {label}, the least cached: {worst}")
            for chat, turn in zip(chats, turns, strict=True):
                chat += [{"role": "assistant", "content": turn.text}, QUESTION]
            live.stop()
            live.start()


if __name__ == "__main__":
    main()
