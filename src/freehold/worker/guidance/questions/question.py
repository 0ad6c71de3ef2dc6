"""A question that is put to a small model apart from the chat, where nothing distracts it."""

from dataclasses import dataclass

from freehold.ledger.events import Json
from freehold.models import tokens

#: This is added to the logit of a favoured answer.
_FAVOUR = 2.5
_MESSAGE_TOKENS, _EARLIER_TOKENS = 160, 50


@dataclass(frozen=True)
class ModelQuestion:
    """A question's task and examples are the same for everyone, so the engine has them cached."""

    task: str
    #: Either a list that the model continues, or pairs of a message and its answer.
    examples: str | tuple[tuple[str, str], ...]
    #: What is asked this time. Only this holds a person's own text.
    case: str
    grammar: str
    max_tokens: int = 60
    #: An answer that wins unless the model is sure of another.
    favoured: str = ""
    #: If set, the list goes in the primer, up to the last place where it has this text.
    recap_from: str = ""

    @property
    def options(self) -> Json:
        options: Json = {"grammar": self.grammar, "temperature": 0, "max_tokens": self.max_tokens}
        if self.favoured:
            options["logit_bias"] = [[f" {self.favoured}", _FAVOUR]]
        return options

    @property
    def messages(self) -> list[Json]:
        if isinstance(self.examples, str):
            return [{"role": "user", "content": self.task}]
        messages = [{"role": "system", "content": self.task}]
        for said, answer in self.examples:
            messages.append({"role": "user", "content": said})
            messages.append({"role": "assistant", "content": answer})
        return [*messages, {"role": "user", "content": self.case}]

    @property
    def prefill(self) -> str:
        return self.examples + self.case if isinstance(self.examples, str) else ""


def case_of(message: str, earlier: str = "") -> str:
    """Return a message as an entry in a list of examples, after the one before it if given."""
    before = f"Earlier: {tokens.ends(one_line(earlier), _EARLIER_TOKENS)}\n" if earlier else ""
    return f"{before}Message: {tokens.ends(one_line(message), _MESSAGE_TOKENS)}\n"


def fits_a_case(message: str) -> bool:
    return tokens.estimate(message) <= _MESSAGE_TOKENS


def one_line(text: str) -> str:
    return " ".join(text.split())
