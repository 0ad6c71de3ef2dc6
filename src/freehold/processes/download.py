"""Download files from the model hub, in a child process.

The hub's libraries are imported late, so that a child whose model is on disk never loads them.
"""

import re
import shutil
import ssl
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from filelock import FileLock

from freehold.errors import ModelError

_REFUSALS = (401, 403, 404, 410, 451)
_BUSY = (408, 429)


class DownloadFailed(ModelError):
    def __init__(self, name: str, error: Exception) -> None:
        import httpx2

        cause = error if isinstance(error, httpx2.HTTPError) else error.__cause__ or error
        self.reason = " ".join(str(cause).split())[:300] or type(cause).__name__
        self.refusal, self.is_transient = refusal_status(error), _is_transient(cause)
        super().__init__(f"Cannot download {name}: {self.reason}")


def build_once(target: Path, build: Callable[[Path], Path]) -> None:
    """Make `target` unless it exists. It appears only when it is whole, and is made only once.

    `build` gets a staging folder, which keeps what an interrupted attempt had downloaded, and
    returns the file or folder that becomes `target`.
    """
    with FileLock(f"{target}.lock"):
        if target.exists():
            return
        import httpx2

        staging = Path(f"{target}.download")
        try:
            build(staging).replace(target)
        except (OSError, httpx2.HTTPError) as error:
            raise DownloadFailed(target.name, error) from error
        shutil.rmtree(staging, ignore_errors=True)


def download_files(
    repository: str, revision: str, names: Iterable[str] | None, folder: Path, **options: Any
) -> None:
    """Download these files into a folder, or with None the whole repository."""
    from huggingface_hub import hf_hub_download, snapshot_download

    options |= {"revision": revision, "local_dir": folder}
    if names is None:
        snapshot_download(repository, **options)
    is_pinned = re.fullmatch("[0-9a-f]{40}", revision)
    for name in names or ():
        if not (is_pinned and (folder / name).exists()):
            hf_hub_download(repository, name, **options)


def refusal_status(error: Exception) -> int | None:
    """Return the HTTP status with which the hub refused a download, if it did."""
    from huggingface_hub.errors import HfHubHTTPError

    # The library wraps a refusal in an error that blames the connection.
    cause = error if isinstance(error, HfHubHTTPError) else error.__cause__
    if isinstance(cause, HfHubHTTPError) and cause.response.status_code in _REFUSALS:
        return cause.response.status_code
    return None


def _is_transient(fault: BaseException) -> bool:
    """Return whether the network or the hub is down, so that a later try may work."""
    import httpx2
    from huggingface_hub.errors import HfHubHTTPError

    if isinstance(fault, HfHubHTTPError):
        return fault.response.status_code in _BUSY or fault.response.status_code >= 500
    if isinstance(fault, httpx2.ProxyError):
        return str(fault).startswith("5")  # The message begins with the proxy's status.
    cause: BaseException | None = fault
    while cause:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return False
        cause = cause.__cause__ or cause.__context__
    return isinstance(
        fault, httpx2.NetworkError | httpx2.TimeoutException | httpx2.RemoteProtocolError
    )
