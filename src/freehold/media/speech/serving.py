"""The child's side of a worker."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import orjson
from filelock import FileLock

from freehold.errors import Invalid, ModelError, TooLarge
from freehold.ledger.events import Json
from freehold.processes.child import Parent

THREADS = min(len(os.sched_getaffinity(0)), 4)


def serve(answer: Callable[[Json], Json]) -> None:
    parent = Parent(converses=True)
    for line in sys.stdin:
        try:
            parent.report(**answer(orjson.loads(line)))
        except Invalid as error:
            parent.report(invalid=str(error))
        except TooLarge as error:
            parent.report(too_large=str(error))
        except ModelError as error:
            parent.report(failed=str(error))


def fetch(
    repository: str,
    revision: str,
    names: Iterable[str],
    folder: Path,
    make: Callable[[Path, Path], None],
) -> None:
    """`make` fills a new folder from the downloads. `folder` appears only once it is whole."""
    with FileLock(f"{folder}.lock"):
        if folder.exists():
            return
        import httpx2
        from huggingface_hub import hf_hub_download

        downloads = Path(f"{folder}.download")
        try:
            for name in names:
                if not (downloads / name).exists():
                    hf_hub_download(repository, name, revision=revision, local_dir=downloads)
            (made := downloads / "made").mkdir(exist_ok=True)
            make(downloads, made)
        except (OSError, httpx2.HTTPError) as error:
            reason = " ".join(str(error.__cause__ or error).split())[:300]
            raise ModelError(f"Cannot download {folder.name}: {reason}") from error
        made.replace(folder)
        shutil.rmtree(downloads)
