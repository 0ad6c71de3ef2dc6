"""The child process that downloads, and where needed converts, one artifact."""

import io
import shutil
from pathlib import Path
from typing import Any

from filelock import FileLock
from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import HfHubHTTPError
from tqdm import tqdm

from freehold.models.artifacts import Artifact
from freehold.models.child import Parent
from freehold.models.convert import SOURCES, convert

_REFUSALS = (401, 403, 404, 410, 451)


def _fetch(parent: Parent, artifact: Artifact, target: Path) -> None:
    class Reporter(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"file": io.StringIO(), "disable": False})

        def display(self, *args: object, **options: object) -> None:
            if self.total and self.total > 10 << 20:
                parent.report(done=int(self.n), total=int(self.total))

    folder, repository = Path(f"{target}.download"), artifact.repository or ""
    options: dict[str, Any] = {"revision": artifact.revision, "local_dir": folder}
    if artifact.file is None:
        snapshot_download(repository, tqdm_class=Reporter, **options)
        folder.replace(target)
        return
    for name in SOURCES if artifact.converted else [artifact.file]:
        hf_hub_download(repository, name, tqdm_class=Reporter, **options)
    if artifact.converted:
        convert(folder, folder / artifact.file)
    (folder / artifact.file).replace(target)
    shutil.rmtree(folder)


def main() -> None:
    parent = Parent()
    target = Path(parent.orders["target"])
    try:
        with FileLock(f"{target}.lock"):
            if not target.exists():
                _fetch(parent, Artifact(**parent.orders["artifact"]), target)
    except OSError as error:
        # The library wraps a refusal in an error that blames the connection.
        cause = error if isinstance(error, HfHubHTTPError) else error.__cause__ or error
        if isinstance(cause, HfHubHTTPError) and cause.response.status_code in _REFUSALS:
            parent.report(refused=cause.response.status_code)
        else:
            parent.report(failed=" ".join(str(cause).split()))


if __name__ == "__main__":
    main()
