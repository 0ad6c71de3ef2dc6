"""What a rule's `@constrain` says, and what that does to a call's arguments."""

import tomllib
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, JsonValue, PositiveInt, ValidationError

from freehold.errors import Invalid, describe
from freehold.policy.ruling import Proposal


class Constraint(BaseModel, frozen=True, extra="forbid", strict=True, allow_inf_nan=False):
    max: dict[str, int | float] = {}
    set: dict[str, JsonValue] = {}
    drop: list[str] = []
    seconds: Annotated[float, Field(gt=0)] | None = None
    characters: PositiveInt | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            constraint = cls.model_validate(tomllib.loads(f"it = {{ {text} }}")["it"])
        except ValidationError as error:
            raise Invalid(f"@constrain: {describe(error.errors())}") from error
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise Invalid('write it like @constrain("max.limit = 20, seconds = 5")') from error
        if not constraint.model_fields_set:
            raise Invalid("@constrain needs max, set, drop, seconds or characters")
        return constraint

    def apply(self, arguments: dict[str, Any], proposal: Proposal) -> dict[str, Any]:
        """Return the narrowed arguments. One that this tool does not take is not added."""
        known = proposal.defaults | arguments
        narrowed = {name: value for name, value in arguments.items() if name not in self.drop}
        narrowed |= {name: value for name, value in self.set.items() if name in known}
        for name in sorted(self.max.keys() & known.keys()):
            most, given = self.max[name], narrowed.get(name)
            given = proposal.defaults.get(name) if given is None else given
            if isinstance(given, int | float):
                if given > most:
                    narrowed[name] = most
            elif given is None and proposal.effect == "read":
                narrowed[name] = most
            else:  # It could mean any amount, and the most could be more than was meant.
                raise Invalid(f"Give {name} as a number, of at most {most}.")
        return narrowed
