"""Pull a GGUF from the model hub, and make a profile that runs it."""

import asyncio
import os
import re
import shutil
from collections.abc import Callable
from itertools import chain, count
from pathlib import Path

from pydantic import JsonValue

from freehold.configuration.editor import Edit
from freehold.configuration.sections import Key
from freehold.errors import Invalid
from freehold.models.changes import ModelChanges
from freehold.models.local.artifacts import BUILT_IN, artifact_of, parts_of
from freehold.models.local.download import DownloadProgress, download
from freehold.models.pulling.plan import WINDOW, Plan, fit_of
from freehold.settings.models import ArtifactSettings

_NAME = re.compile(
    r"(?:(?:https?://)?(?:huggingface|hf)\.co/)?(?P<repository>\w[\w.-]*/\w[\w.-]*)"
    r"(?::(?P<quant>[\w./-]+)|/(?:blob|resolve)/main/(?P<file>[\w./-]+)(?:\?.*)?|/tree/main|/)?",
    re.ASCII,
)
_FILE = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*\.gguf", re.ASCII)
_PART = re.compile(r"-(\d{5})-of-\d{5}(?=\.gguf$)")
_QUANT = re.compile(
    r"(?<![a-z0-9])(?:UD-)?(?:[IT]?Q\d\w*|B?F16|FP16|F32|MXFP4\w*)(?![a-z0-9])", re.I
)
#: Without a quantisation in the name, the first of these that the repository has is taken.
_USUAL = ("Q4_K_M", "Q4_K_S", "Q4_0", "Q5_K_M", "Q6_K", "Q8_0")


class HubPlan(Plan):
    def __init__(
        self, home: Path, changes: ModelChanges, table: ArtifactSettings, sizes: dict[str, int]
    ) -> None:
        assert table.file
        self._home, self._changes, self._table = home, changes, table
        self.title = f"{table.repository}:{_quant_of(table.file)}"
        weights = sum(sizes.get(part, 0) for part in parts_of(table.file))
        self.size = size = weights + sizes.get(table.projector or "", 0)
        described = {"title": self.title, "gigabytes": weights / 1e9}
        self._artifact = artifact_of(home, self.title, table).model_copy(update=described)
        is_here = self._artifact.path(home).exists()
        self.fit = fit_of(size, home / "models", to_fetch=0 if is_here else size)

    async def carry_out(self, show: Callable[[DownloadProgress], None], author: str) -> str:
        await download(self._home, self._artifact, show)
        with (path := self._artifact.path(self._home)).open("rb") as weights:
            is_gguf = weights.read(4) == b"GGUF"
        if not is_gguf:
            path.unlink()
            raise Invalid(f"What the hub sent for {self.title} is not a GGUF, so it was deleted.")
        await self._changes.editor.store.refresh()
        name, settings = self._free_name(), self._changes.catalogue.settings
        entries: dict[Key, JsonValue] = {}
        if name not in settings.artifacts:
            entries[Key("artifacts", name)] = self._table.model_dump(exclude_defaults=True)
        if name not in settings.profiles:
            entries[Key("profiles", name)] = {"artifact": name, "context": WINDOW}
        await self._changes.editor.save({key: Edit(one, 0) for key, one in entries.items()}, author)
        return name

    async def discard(self) -> None:
        for artifact in filter(None, (self._artifact, self._artifact.projector)):
            staging = f"{artifact.path(self._home)}.download"
            await asyncio.to_thread(shutil.rmtree, staging, ignore_errors=True)

    def _free_name(self) -> str:
        """Return the name of its file, or the name that it got when it was pulled before."""
        catalogue, settings = self._changes.catalogue, self._changes.catalogue.settings
        repository, _, quant = self.title.partition("/")[2].partition(":")
        family = re.sub(r"[-_.]gguf$", "", repository, flags=re.IGNORECASE)
        usual = family if quant.lower() in family.lower() else f"{family[:44]}-{quant}"
        usual = usual.lower().replace("/", "-").lstrip("_")[:60]
        taken = {*settings.artifacts, *settings.profiles, *catalogue.models, *BUILT_IN}
        return next(
            name
            for name in chain([usual], (f"{usual}-{number}" for number in count(2)))
            if settings.artifacts.get(name) == self._table
            or not (name in taken or catalogue.is_reserved(name))
        )


async def plan_from_hub(home: Path, changes: ModelChanges, name: str) -> HubPlan:
    if not (named := _NAME.fullmatch(name)):
        raise Invalid.at("name", "Write it as OWNER/REPOSITORY, or as OWNER/REPOSITORY:Q4_K_M.")
    repository = named["repository"]
    sizes = await asyncio.to_thread(_files_of, repository)
    files = [file for file in sizes if _FILE.fullmatch(file)]
    projectors = sorted((f for f in files if "mmproj" in f.lower()), key=_is_not_half_precision)
    weights = [file for file in files if file not in projectors and _is_first_part(file)]
    if not weights:
        raise Invalid.at(
            "name", f"{repository} has no GGUF file. Look for a repository that ends in -GGUF."
        )
    file = _choose(repository, sorted(weights, key=len), named["quant"] or named["file"], sizes)
    table = ArtifactSettings(
        repository=repository, file=file, projector=next(iter(projectors), None)
    )
    return HubPlan(home, changes, table, sizes)


def _choose(repository: str, files: list[str], wanted: str | None, sizes: dict[str, int]) -> str:
    for quant in [wanted] if wanted else _USUAL:
        for file in files:
            if quant.lower() in (_quant_of(file).lower(), file.lower(), Path(file).name.lower()):
                return file
    if wanted:
        known = ", ".join(sorted({*map(_quant_of, files)}))
        raise Invalid.at("name", f"{repository} has no {wanted}. It has {known}.")
    return min(files, key=lambda file: sum(sizes.get(part, 0) for part in parts_of(file)))


def _quant_of(file: str) -> str:
    stem = _PART.sub("", Path(file).name).removesuffix(".gguf")
    return str(found[-1]).upper() if (found := _QUANT.findall(stem)) else stem


def _is_first_part(file: str) -> bool:
    return not (part := _PART.search(file)) or int(part[1]) == 1


def _is_not_half_precision(file: str) -> bool:
    return _quant_of(file) != "F16"


def _files_of(repository: str) -> dict[str, int]:
    """Return the size of each file in a repository."""
    import httpx2
    from huggingface_hub import HfApi, RepoFile
    from huggingface_hub.errors import HfHubHTTPError

    hub = HfApi(endpoint=os.environ.get("HF_ENDPOINT", "").rstrip("/") or None)
    try:
        try:
            listed = hub.model_info(repository, files_metadata=True, timeout=30).siblings or []
            if listed and all(file.size for file in listed if file.rfilename.endswith(".gguf")):
                return {file.rfilename: file.size or 0 for file in listed}
        except HfHubHTTPError:
            pass  # Some mirrors answer only one of the two questions.
        tree = hub.list_repo_tree(repository, recursive=True)
        return {file.path: file.size for file in tree if isinstance(file, RepoFile)}
    except HfHubHTTPError as error:
        if (status := error.response.status_code) not in (401, 403, 404):
            raise Invalid.at(
                "name", f"The model hub answered HTTP {status}. Try again later."
            ) from None
        raise Invalid.at(
            "name",
            f"The model hub has no {repository}, or does not give it out. Check the spelling.",
        ) from None
    except (OSError, httpx2.HTTPError):
        raise Invalid.at("name", "The model hub cannot be reached. Check the connection.") from None
    except ValueError:
        raise Invalid.at("name", f"The model hub gave no list of files for {repository}.") from None
