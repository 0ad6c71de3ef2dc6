"""The child process that downloads, and where needed converts, one artifact."""

import io
import shutil
import ssl
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import httpx2
from filelock import FileLock
from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import HfHubHTTPError
from tqdm import tqdm

from freehold.models.local.artifacts import Artifact, Original
from freehold.processes.child import Parent
from freehold.store.disk import Disk

_REFUSALS = (401, 403, 404, 410, 451)
_BUSY = (408, 429)
_NETWORK_FAULTS = (httpx2.NetworkError, httpx2.TimeoutException, httpx2.RemoteProtocolError)
#: Files smaller than this are not worth a progress bar.
_LARGE = 10 << 20


class _NoRoom(Exception):
    pass


def _fetch(parent: Parent, artifact: Artifact, target: Path) -> None:
    folder, original = Path(f"{target}.download"), artifact.original
    if original and original.repository == artifact.repository:
        _make(parent, artifact, original, folder).replace(target)
    else:
        try:
            _fetch_published(parent, artifact, folder).replace(target)
        except OSError as error:
            if not (original and _refusal_in(error)):
                raise
            _make(parent, artifact, original, folder).replace(target)
    shutil.rmtree(folder, ignore_errors=True)


def _fetch_published(parent: Parent, artifact: Artifact, folder: Path) -> Path:
    repository = artifact.repository or ""
    bar = _bar(lambda done, total: parent.report(done=done, total=total))
    options: dict[str, Any] = {"revision": artifact.revision, "local_dir": folder}
    if artifact.file is None:
        snapshot_download(repository, tqdm_class=bar, **options)
        return folder
    _require_room(folder, (artifact.gigabytes or 0) * 1e9)
    hf_hub_download(repository, artifact.file, tqdm_class=bar, **options)
    return folder / artifact.file


def _make(parent: Parent, artifact: Artifact, original: Original, folder: Path) -> Path:
    from freehold.models.local.convert import convert  # It loads the engine and numpy.

    def report(done: int, _: int) -> None:
        if name.endswith(".safetensors"):
            parent.report(done=min(earlier + done, original.size), total=original.size)

    _require_room(folder, original.size + (artifact.gigabytes or 0) * 1e9)
    options: dict[str, Any] = {"revision": original.revision, "local_dir": folder}
    for name in original.files:
        earlier = sum(path.stat().st_size for path in folder.glob("*.safetensors"))
        hf_hub_download(original.repository, name, tqdm_class=_bar(report), **options)
    convert(
        folder,
        made := folder / "converted.gguf",
        original.quantisation,
        lambda done, total: parent.report(done=done, total=total, converting=True),
    )
    return made


def _bar(report: Callable[[int, int], None]) -> Any:
    class Reporter(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"file": io.StringIO(), "disable": False})

        def display(self, *args: object, **options: object) -> None:
            if self.total and self.total > _LARGE:
                report(int(self.n), int(self.total))

    return Reporter


def _require_room(folder: Path, needed: float) -> None:
    """What an interrupted download left in the folder counts as room."""
    left = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    if (free := max(Disk.of(folder.parent).spare, 0) + left) < needed:
        raise _NoRoom(f"needs {needed / 1e9:.1f} GB of disk, and {free / 1e9:.1f} GB is free")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _may_pass(fault: BaseException) -> bool:
    """Return whether the network or the hub is down, so that a later try may work."""
    if isinstance(fault, HfHubHTTPError):
        return fault.response.status_code in _BUSY or fault.response.status_code >= 500
    if isinstance(fault, httpx2.ProxyError):
        return str(fault).startswith("5")  # The message begins with the proxy's status.
    is_untrusted = any(isinstance(one, ssl.SSLCertVerificationError) for one in _causes(fault))
    return isinstance(fault, _NETWORK_FAULTS) and not is_untrusted


def _refusal_in(error: Exception) -> int | None:
    # The library wraps a refusal in an error that blames the connection.
    cause = error if isinstance(error, HfHubHTTPError) else error.__cause__
    if isinstance(cause, HfHubHTTPError) and cause.response.status_code in _REFUSALS:
        return cause.response.status_code
    return None


def main() -> None:
    parent = Parent()
    artifact, target = Artifact(**parent.orders["artifact"]), Path(parent.orders["target"])
    try:
        with FileLock(f"{target}.lock"):
            if not target.exists():
                _fetch(parent, artifact, target)
    except _NoRoom as shortage:
        parent.report(unobtainable=f"{artifact.title} {shortage}")
    except (OSError, httpx2.HTTPError) as error:
        if status := _refusal_in(error):
            parent.report(unobtainable=f"the model hub refused {artifact.title} (HTTP {status})")
        else:
            cause = error if isinstance(error, httpx2.HTTPError) else error.__cause__ or error
            said = " ".join(str(cause).split()) or type(cause).__name__
            parent.report(failed=said, may_pass=_may_pass(cause))


if __name__ == "__main__":
    main()
