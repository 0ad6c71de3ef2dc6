"""Make images on the image server, for both the image tool and `/v1/images`."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from freehold.accounts.people import Account
from freehold.errors import Forbidden, ModelError, NotFound, TooMany
from freehold.home import signing_key
from freehold.labels import Labels
from freehold.library import records
from freehold.library.library import Library
from freehold.library.records import File
from freehold.library.signed import Signer
from freehold.media.fees import Payer, Tariff
from freehold.media.gpus import Gpus
from freehold.media.images.client import ImageClient, failures_are_free
from freehold.media.images.comfy import Comfy
from freehold.media.images.compatible import Compatible
from freehold.media.images.orders import ImageRequest, ImageResult, OnProgress, SourceImage
from freehold.media.images.pictures import without_metadata
from freehold.settings.images import ImageSettings
from freehold.vault import Vault

MAX_JOBS = 16

_CHECK_SECONDS = 30


class ImageService:
    def __init__(self, home: Path, settings: ImageSettings, vault: Vault, gpus: Gpus) -> None:
        self.settings = settings
        self._home = home
        self._gpu = gpus.lock_for(settings.gpu)
        self._client = ImageClient(settings, vault)
        self._backend: Comfy | Compatible = (
            Comfy(home, settings, self._client)
            if settings.kind == "comfyui"
            else Compatible(settings, self._client)
        )
        title = f"{settings.model or settings.kind} (images)"
        self.tariff = Tariff(vault.database, title, settings.dollars_per_image)
        self._jobs = 0

    @property
    def is_busy(self) -> bool:
        return self._jobs > 0 or self._client.is_busy

    async def close(self) -> None:
        await self._client.close()

    async def check(self, *, may_pay: bool = True) -> str | None:
        """Return what the doctor says of the image server, or None if there is none."""
        if not self.settings.url:
            return None
        async with _deadline(_CHECK_SECONDS):
            return await self._backend.check(may_run=may_pay or self.settings.location == "local")

    async def ping(self) -> None:
        """Raise `Outage` if the server is down. This sends nothing private, and costs nothing."""
        self.require_server()
        # A key may be allowed to make images and nothing else, so only the job can show a fault.
        with suppress(ModelError), failures_are_free():
            await self._client.send("GET", self._backend.PING_PATH)

    def require_server(self) -> None:
        if not self.settings.url:
            raise NotFound(
                "No image server is set up. An admin can add one under Settings, Images."
            )

    def labels_of(self, request: ImageRequest) -> Labels:
        """Return the labels that the result would have. Raise if the request may not be sent."""
        self.require_server()
        labels = request.labels
        for source in request.sources:
            own = source.file.labels if source.file else request.labels
            if self.settings.inputs_from and own.data_class == "local-only":
                raise Forbidden(
                    f"{source.name} is local-only, so it has no address for the image server."
                )
            labels |= own
        if self.settings.location == "local":
            return labels
        if labels.data_class == "local-only":
            raise Forbidden("The image server is in the cloud, and cannot be sent local-only data.")
        return labels | Labels.of_untrusted("an image from the cloud")

    async def make(
        self, library: Library, payer: Payer, request: ImageRequest, report: OnProgress
    ) -> ImageResult:
        """Make the images and charge for them. Cancelling this withdraws the job."""
        payer.account.require("images")
        self.labels_of(request)
        if self._jobs >= MAX_JOBS:
            raise TooMany(f"{MAX_JOBS} images are under way, which is the limit. Try later.", 30)
        self._jobs += 1
        try:
            report("Waiting for the GPU" if self.settings.gpu else "Starting", None)
            async with _deadline(self.settings.timeout), self._gpu():
                # A proxy's 502 to the job itself would not say whether the job had arrived.
                await self.ping()
                sent = await _without_metadata(request)
                addresses = await self._addresses(library, payer.account, sent)
                async with self.tariff.charging(payer, 1) as charge:
                    made = await self._backend.make(sent, addresses, report)
                    charge.units = len(made.pictures)
        finally:
            self._jobs -= 1
        inputs = [source.sha256 for source in request.sources]
        return replace(made, recipe=made.recipe.model_copy(update={"inputs": inputs}))

    async def archive(
        self, library: Library, owner: Account, request: ImageRequest, made: ImageResult
    ) -> list[File]:
        labels = self.labels_of(request)
        return [
            await library.add(
                owner, f"{request.title}.{one.format}", one.stream, "private", labels, made.recipe
            )
            for one in made.pictures
        ]

    async def _addresses(
        self, library: Library, owner: Account, request: ImageRequest
    ) -> Sequence[str]:
        """Return URLs for the server to fetch. They soon expire, so call this after any wait."""
        if not (base := self.settings.inputs_from):
            return []
        signer, addresses = Signer(signing_key(self._home)), []
        for source in request.sources:
            file = await _stored(library, owner, source, request.labels)
            addresses.append(signer.address(base, owner.id, file))
        return addresses


async def _without_metadata(request: ImageRequest) -> ImageRequest:
    """Remove the sources' metadata, which can say where and when a photo was taken."""
    sources = [
        replace(source, picture=await asyncio.to_thread(without_metadata, source.picture))
        for source in request.sources
    ]
    return replace(request, sources=sources)


async def _stored(library: Library, owner: Account, source: SourceImage, labels: Labels) -> File:
    """Return a file in the library that has the very bytes to be sent."""
    picture, name = source.picture, source.name
    if source.file and source.sha256 == picture.sha256:
        return source.file
    for file in await library.database.read(records.with_content, owner.id, picture.sha256):
        if file.mine:
            return file
    if source.file:
        name, labels = source.file.name, labels | source.file.labels
    if source.sha256 != picture.sha256:
        name = f"{PurePosixPath(name).stem[:200]} (as sent).{picture.format}"
    return await library.add(owner, name, picture.stream, "private", labels)


@asynccontextmanager
async def _deadline(seconds: float) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError as error:
        raise ModelError(f"The image server did not finish in {seconds:g} seconds.") from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ModelError(
            "The image server's reply cannot be read. An admin can check images.kind."
        ) from error
