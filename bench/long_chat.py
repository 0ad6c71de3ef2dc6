"""The cost of a turn as the saved chat grows. Run: python -m bench.long_chat"""

import statistics
import tempfile
from contextlib import closing
from pathlib import Path

import psutil

from tests.support.installation import Installation, table
from tests.support.model import ScriptedModel

MESSAGES = (200, 2000)
MEASURED_TURNS = 60
TEXT = "We talked about the garden and the roof at some length. " * 5


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(ScriptedModel()) as model,
        closing(
            Installation(Path(folder, "home"), table(model, extra="context = 8192"))
        ) as freehold,
    ):
        model.otherwise = lambda request: TEXT
        user, server = freehold.start().user(), psutil.Process(freehold.process.pid)
        chats = {size: user.chat() for size in MESSAGES}

        def turn(chat: str) -> tuple[float, int, int]:
            cpu, written = sum(server.cpu_times()[:2]), server.io_counters().write_chars
            run_id = user.say(TEXT, chat)
            assert user.ledger(run_id, "run.ended")[0]["state"] == "done"
            tokens = user.run(run_id)["context"]["tokens"]
            return (
                sum(server.cpu_times()[:2]) - cpu,
                server.io_counters().write_chars - written,
                tokens,
            )

        for size, chat in chats.items():
            for _ in range(size // 2):
                turn(chat)
        # In alternation, so that both meet the same machine and the same database.
        rounds = [[turn(chat) for chat in chats.values()] for _ in range(MEASURED_TURNS)]
        for size, turns in zip(MESSAGES, zip(*rounds, strict=True), strict=True):
            cpu, written, tokens = (statistics.mean(column) for column in zip(*turns, strict=True))
            print(
                f"{size} messages: {cpu * 1000:.1f} ms of CPU, {written / 1000:.0f} KB written, "
                f"{tokens:.0f} prompt tokens (means of {MEASURED_TURNS} turns)"
            )


if __name__ == "__main__":
    main()
