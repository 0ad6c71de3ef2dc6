"""OpenAI's routes for images."""

import base64
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, StringConstraints, model_validator
from starlette.datastructures import UploadFile

from freehold.accounts.people import Account
from freehold.app import App
from freehold.errors import Invalid, ModelError, Outage
from freehold.labels import Labels
from freehold.ledger.events import Json
from freehold.library import records
from freehold.library.signed import Signer
from freehold.media.fees import Payer
from freehold.media.images import orders, pictures
from freehold.media.images.sources import Sources
from freehold.server import uploads
from freehold.server.clients.exchange import cancel_on_disconnect
from freehold.server.clients.request import Lenient
from freehold.server.failures import Failure
from freehold.server.inputs import invalid_as_400
from freehold.server.requests import AppDep, RunStarter, address_of, body_of, new_router
from freehold.settings.images import AnySize

router = new_router("/v1/images", "openai")

_MAX_BYTES = orders.MAX_INPUTS * pictures.MAX_BYTES
_HOW_MANY = f"image: send from 1 to {orders.MAX_INPUTS} images."
_OPTIONS = {"quality", "style", "background", "output_format"}

ShortText = Annotated[str, Field(max_length=200)]


class ImageGeneration(Lenient):
    prompt: Annotated[
        str, StringConstraints(strip_whitespace=True, min_length=1, max_length=orders.MAX_PROMPT)
    ]
    #: The name of a workflow. Other names are ignored, since clients send their own.
    model: ShortText = ""
    n: int = Field(1, ge=1, le=orders.MAX_OUTPUTS)
    size: AnySize = ""
    seed: int | None = Field(None, ge=0, lt=1 << 53)
    response_format: Literal["b64_json", "url"] = "b64_json"
    stream: bool = False
    quality: ShortText = ""
    style: ShortText = ""
    background: ShortText = ""
    output_format: Literal["", "png", "jpeg", "webp"] = ""

    @model_validator(mode="after")
    def _refuse_streaming(self) -> Self:
        if self.stream:
            raise ValueError("stream: partial images are not supported")
        return self


class ImageReference(BaseModel):
    file_id: ShortText = ""
    image_url: str = ""


class ImageEdit(ImageGeneration):
    images: list[ImageReference] = Field([], max_length=orders.MAX_INPUTS)
    mask: Any = None

    @model_validator(mode="after")
    def _refuse_mask(self) -> Self:
        if self.mask is not None:
            raise ValueError("mask: it is not supported. Say in the prompt what is to change")
        return self


@router.post("/generations")
async def generate_image(
    given: ImageGeneration, request: Request, person: RunStarter, app: AppDep
) -> Response:
    person.account.require("images")
    return await cancel_on_disconnect(request, _respond(request, app, person.account, given, []))


@router.post("/edits", openapi_extra=uploads.documented("prompt", required=("image", "prompt")))
async def edit_image(request: Request, person: RunStarter, app: AppDep) -> Response:
    """Edit images, sent as a form or as JSON with library ids or `data:` addresses."""
    person.account.require("images")
    app.images.require_server()
    loader = Sources(app.library, app.photos, person.account.id)
    with invalid_as_400():
        if request.headers.get("content-type", "").lower().startswith("application/json"):
            given = ImageEdit.model_validate_json(await body_of(request, _MAX_BYTES))
            sources = [await _load_reference(loader, person.account, one) for one in given.images]
        else:
            given, sources = await _load_uploads(loader, request)
    if not sources:
        raise Invalid(_HOW_MANY)
    return await cancel_on_disconnect(
        request, _respond(request, app, person.account, given, sources)
    )


async def _load_uploads(
    loader: Sources, request: Request
) -> tuple[ImageEdit, list[orders.SourceImage]]:
    too_large = f"An image has at most {pictures.MAX_BYTES >> 20} MiB."
    async with uploads.form_of(request, _MAX_BYTES, too_large, files=17, fields=32) as form:
        given = ImageEdit.model_validate(dict(form))
        parts = [part for name, part in form.multi_items() if name in ("image", "image[]")]
        files = [part for part in parts if isinstance(part, UploadFile)]
        if len(files) != len(parts) or len(files) > orders.MAX_INPUTS:
            raise Invalid(_HOW_MANY)
        return given, [
            await loader.of_content(file.filename or "The image", await file.read())
            for file in files
        ]


async def _load_reference(
    loader: Sources, account: Account, image: ImageReference
) -> orders.SourceImage:
    if image.file_id:
        account.require("library")
        file = await loader.library.database.read(records.get, account.id, image.file_id)
        return await loader.of_file(file.name, file)
    kind, _, encoded = image.image_url.partition(";base64,")
    if not kind.startswith("data:"):
        raise Invalid("images: give a file_id, or a data: address. No other address is fetched.")
    try:
        return await loader.of_content("The image", base64.b64decode(encoded))
    except ValueError as error:
        raise Invalid("images: the data: address is not valid base64.") from error


async def _respond(
    request: Request,
    app: App,
    account: Account,
    given: ImageGeneration,
    sources: Sequence[orders.SourceImage],
) -> Response:
    images = app.images
    named = given.model in images.settings.workflow_names
    order = orders.ImageRequest(
        given.prompt,
        Labels(data_class="private", untrusted=bool(sources)),
        sources,
        given.size,
        workflow=given.model if named else "",
        options=given.model_dump(include=_OPTIONS, exclude_defaults=True),
    )
    local_only = images.labels_of(order).data_class == "local-only"
    if given.response_format == "url":
        account.require("library")
        if local_only:
            raise Invalid("response_format: a local-only image has no address. Ask for b64_json.")
    payer = Payer(account, app.settings.cloud)
    # A request that would pass a cap is refused whole, before a part of it has been paid for.
    await app.database.read(images.tariff.require_room, payer, given.n)
    data: list[Json] = []
    while len(data) < given.n:
        order = replace(order, seed=None if given.seed is None else given.seed + len(data))
        try:
            made = await images.make(app.library, payer, order, lambda text, share: None)
        except (ModelError, Outage) as error:
            if isinstance(error, Outage) and not (error.was_sent or data):
                raise
            # OpenAI's clients repeat a request after a 5xx, and so would repeat the job.
            failure = Failure(502, str(error), "model_error", headers={"X-Should-Retry": "false"})
            return failure.response(request)
        if "library" not in account.grants:
            data += [{"b64_json": picture.base64} for picture in made.pictures]
            continue
        files = await images.archive(app.library, account, order, made)
        for file, picture in zip(files, made.pictures, strict=True):
            if given.response_format == "url":
                url = Signer(app.signing_key).address(address_of(request), account.id, file)
                data.append({"url": url, "file_id": file.id})
            else:
                data.append({"b64_json": picture.base64, "file_id": file.id})
    whole = {"created": int(time.time()), "data": data[: given.n]}
    return JSONResponse(whole | {"output_format": made.pictures[0].format})
