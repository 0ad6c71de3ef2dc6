"""The settings of the image server."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from freehold.settings.models import Dollars
from freehold.settings.values import Location, Secret, Table, Url

MAX_SECONDS = 3600
#: The price of a cloud server that was given none. It is high, so that the caps stop work early.
ASSUMED_DOLLARS_PER_IMAGE = 0.25

_SIDES = range(64, 4097)
_ONLY_FOR = {"workflows": "comfyui", "model": "openai", "parameters": "openai"}


def _check_size(size: str) -> str:
    found = re.fullmatch(r" *([0-9]{1,4}) *[xX\u00d7] *([0-9]{1,4}) *", size)
    if not found or not all(int(side) in _SIDES for side in found.groups()):
        raise ValueError(f"must be like 1024x768, with sides from {_SIDES[0]} to {_SIDES[-1]}")
    return f"{int(found[1])}x{int(found[2])}"


Size = Annotated[str, AfterValidator(_check_size)]
#: An empty value leaves the choice to the server.
AnySize = Annotated[
    str, AfterValidator(lambda size: "" if size in ("", "auto") else _check_size(size))
]


class ImageSettings(Table):
    url: Url | None = None
    kind: Literal["comfyui", "openai"] = "comfyui"
    location: Location = "local"
    api_key: Secret | None = None
    gpu: str | None = None
    timeout: Annotated[float, Field(gt=0, le=MAX_SECONDS)] = 600
    size: Size = "1024x1024"
    #: Freehold's address as the server sees it. With it, inputs go as signed addresses.
    inputs_from: Url | None = None
    workflows: list[str] = []
    model: str | None = None
    parameters: dict[str, str | int | float | bool] = {}
    #: The price of one image, in dollars.
    price: Dollars | None = None

    @property
    def dollars_per_image(self) -> float:
        if self.price is not None:
            return self.price
        return ASSUMED_DOLLARS_PER_IMAGE if self.location == "cloud" else 0

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if not self.url:
            if self.model_fields_set:
                raise ValueError(f"{min(self.model_fields_set)} goes with url")
            return self
        self.require_location(self.url)
        for key, kind in _ONLY_FOR.items():
            if key in self.model_fields_set and self.kind != kind:
                raise ValueError(f'{key} goes with kind = "{kind}"')
        if self.kind == "comfyui" and not self.workflows:
            raise ValueError('ComfyUI needs workflows. For another server, set kind = "openai"')
        return self
