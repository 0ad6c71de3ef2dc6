"""Convert files with LibreOffice, and report office files that cannot be opened."""

import os
import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from .basics import Refusal, existing, program

_MAX_UNPACKED = 1 << 30
_OPTIONS = {
    # So that page numbers are slide numbers.
    ".pptx": ':impress_pdf_Export:{"ExportHiddenSlides":{"type":"boolean","value":"true"}}'
}


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Check a PPTX, DOCX or XLSX file's size, and turn errors in opening it into a `Refusal`."""
    try:
        with ZipFile(path) as packed:
            if sum(entry.file_size for entry in packed.infolist()) > _MAX_UNPACKED:
                raise Refusal(f"{path} unpacks to over the limit of 1 GiB.")
        yield
    # An XML parser's error is a SyntaxError.
    except (BadZipFile, zlib.error, KeyError, ValueError, SyntaxError, OSError) as error:
        problem = f"{path} is not a {path.suffix} file, or is damaged or has a password."
        raise Refusal(problem) from error


def convert(source: Path, target: Path) -> None:
    kind = target.suffix[1:].lower()
    options = _OPTIONS.get(existing(source).suffix.lower(), "") if kind == "pdf" else ""
    with tempfile.TemporaryDirectory() as folder:
        words = [program("soffice"), "-env:UserInstallation=file:///tmp/libreoffice", "--headless"]
        words += ["--convert-to", kind + options, "--outdir", folder, str(source.absolute())]
        env = os.environ | {"HOME": folder}  # Otherwise it leaves caches in the workspace.
        done = subprocess.run(words, env=env, capture_output=True, text=True, errors="replace")
        if not (made := next(Path(folder).glob(f"*.{kind}"), None)):
            reason = done.stderr.strip().rpartition("\n")[2]
            raise Refusal(
                f"LibreOffice could not make a {kind} of {source} ({reason}). The file is damaged, "
                "or libreoffice-impress, -writer or -calc is not installed."
            )
        shutil.copyfile(made, target)
