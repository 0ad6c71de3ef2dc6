"""The settings of the image server."""

import re
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from freehold.errors import FieldError
from freehold.settings.forms import about, advanced
from freehold.settings.models import Dollars, Name
from freehold.settings.page import FileOnly
from freehold.settings.stores import ServerKey, ServerLocation
from freehold.settings.values import Table, Url

MAX_SECONDS = 3600
#: The price of a cloud server that was given none. It is high, so that the caps stop work early.
ASSUMED_DOLLARS_PER_IMAGE = 0.25

_SIDES = range(64, 4097)
_ONLY_FOR = {
    "workflows": "comfyui",
    "pasted_workflows": "comfyui",
    "model": "openai",
    "parameters": "openai",
}
_COMFYUI, _OPENAI = {"kind": ["comfyui"]}, {"kind": ["openai"]}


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

Gpu = Annotated[
    str | None, advanced("Shared GPU", "A name from Shared GPUs, if its jobs must take turns.")
]


class PastedWorkflow(Table):
    name: Annotated[Name, about("Name", "One word, such as photo or edit.")]
    text: Annotated[
        str,
        Field(max_length=200_000),
        about(
            "Workflow",
            "In ComfyUI, type {{prompt}} where the prompt goes, choose Export (API), and paste "
            "that file's text here.",
            format="multiline",
        ),
    ]


class ImageSettings(Table):
    url: Annotated[Url | None, about("Address", "Such as http://127.0.0.1:8188.")] = None
    kind: Annotated[
        Literal["comfyui", "openai"],
        about(
            "Kind",
            "The API that the server has.",
            labels={"comfyui": "ComfyUI", "openai": "OpenAI's image API"},
        ),
    ] = "comfyui"
    location: ServerLocation = "local"
    api_key: ServerKey = None
    gpu: Gpu = None
    timeout: Annotated[
        float, Field(gt=0, le=MAX_SECONDS), advanced("Seconds for each", "How long one may take.")
    ] = 600
    size: Annotated[Size, advanced("Usual size", "Width and height, in pixels.")] = "1024x1024"
    inputs_from: Annotated[
        Url | None,
        advanced(
            "Freehold's address for the server",
            "With this, the server fetches the images to edit, and they are not uploaded.",
        ),
    ] = None
    #: The files of workflows, which come before the pasted ones.
    workflows: FileOnly[list[str]] = []
    pasted_workflows: Annotated[
        list[PastedWorkflow],
        about("Workflows", "The first that fits a request is used.", shown_if=_COMFYUI),
    ] = []
    model: Annotated[
        str | None, about("Model", "The name that the server knows it by.", shown_if=_OPENAI)
    ] = None
    parameters: Annotated[
        dict[str, str | int | float | bool],
        advanced("More parameters", "These are added to each request.", shown_if=_OPENAI),
    ] = {}
    price: Annotated[Dollars | None, advanced("Price", "Of one image, in dollars.")] = None

    @property
    def workflow_names(self) -> list[str]:
        files = [PurePosixPath(path).stem for path in self.workflows]
        return files + [one.name for one in self.pasted_workflows]

    @property
    def dollars_per_image(self) -> float:
        if self.price is not None:
            return self.price
        return ASSUMED_DOLLARS_PER_IMAGE if self.location == "cloud" else 0

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if not self.url:
            if self.model_fields_set:
                raise FieldError(
                    "url", f"{min(self.model_fields_set)} goes with url", on_page="is required"
                )
            return self
        self.require_location(self.url)
        for key, kind in _ONLY_FOR.items():
            if key in self.model_fields_set and self.kind != kind:
                raise FieldError(
                    key,
                    f'{key} goes with kind = "{kind}"',
                    on_page="is only for the other kind of server",
                )
        if self.kind == "comfyui" and not self.workflow_names:
            problem = 'ComfyUI needs workflows. For another server, set kind = "openai"'
            raise FieldError(
                "pasted_workflows",
                problem,
                on_page="ComfyUI needs at least one workflow. For another server, change the kind",
            )
        if len({one.name for one in self.pasted_workflows}) < len(self.pasted_workflows):
            raise FieldError(
                "pasted_workflows",
                "two workflows have the same name",
                on_page="Two workflows have the same name",
            )
        return self
