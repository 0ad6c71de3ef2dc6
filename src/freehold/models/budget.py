"""How a model's window is shared between the prompt and the reply."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Budget:
    window: int
    output: int
    #: This covers errors in counting, and the instruction that asks for a summary.
    headroom: int

    @classmethod
    def of(cls, window: int, max_output: int | None = None) -> "Budget":
        # These are an eighth and a thirty-second of a large window. Small ones need larger shares.
        output = min(max(window // 8, min(window // 4, 8192)), 65536)
        headroom = min(max(window // 32, min(window // 16, 1024)), 16384)
        return cls(window, min(max_output or output, window // 2), headroom)

    @property
    def threshold(self) -> int:
        """The most tokens that a prompt may have."""
        return self.window - self.output - self.headroom
