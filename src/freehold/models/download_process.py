"""The child process that downloads, and where needed converts, one profile."""

import io
import shutil
from pathlib import Path
from typing import Any

from filelock import FileLock
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError
from tqdm import tqdm

from freehold.models.child import Parent
from freehold.models.convert import SOURCES, convert
from freehold.models.profiles import PROFILES, Profile

_REFUSALS = (401, 403, 404, 410, 451)


def _fetch(parent: Parent, profile: Profile, target: Path) -> None:
    class Reporter(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"file": io.StringIO(), "disable": False})

        def display(self, *args: object, **options: object) -> None:
            if self.total and self.total > 10 << 20:
                parent.report(done=int(self.n), total=int(self.total))

    folder = target.with_suffix(".download")
    for name in SOURCES if profile.converted else [profile.file]:
        hf_hub_download(
            profile.repository,
            name,
            revision=profile.revision,
            local_dir=folder,
            tqdm_class=Reporter,
        )
    if profile.converted:
        convert(folder, folder / profile.file)
    (folder / profile.file).replace(target)
    shutil.rmtree(folder)


def main() -> None:
    parent = Parent()
    target = Path(parent.orders["target"])
    try:
        with FileLock(target.with_suffix(".lock")):
            if not target.exists():
                _fetch(parent, PROFILES[parent.orders["profile"]], target)
    except OSError as error:
        # The library wraps a refusal in an error that blames the connection.
        cause = error if isinstance(error, HfHubHTTPError) else error.__cause__ or error
        if isinstance(cause, HfHubHTTPError) and cause.response.status_code in _REFUSALS:
            parent.report(refused=cause.response.status_code)
        else:
            parent.report(failed=" ".join(str(cause).split()))


if __name__ == "__main__":
    main()
