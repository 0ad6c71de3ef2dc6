"""Read a backup's passphrase. It is never an argument, since other users can see those."""

import getpass
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from freehold.errors import FreeholdError
from freehold.home import read_text

VARIABLE = "FREEHOLD_BACKUP_PASSPHRASE"

PassphraseFile = Annotated[
    Path | None,
    typer.Option(help=f"A file that holds the passphrase. Default: ${VARIABLE}, or a prompt."),
]


def is_given(file: Path | None) -> bool:
    # An empty variable counts, so that a script's mistake does not make an unencrypted backup.
    return file is not None or VARIABLE in os.environ


def read_passphrase(file: Path | None, *, confirm: bool = False) -> str:
    """Read the passphrase from the file, the variable, a prompt or stdin, in that order."""
    if file is not None:
        text = read_text(file)
    elif VARIABLE in os.environ:
        text = os.environ[VARIABLE]
    elif sys.stdin.isatty():
        text = getpass.getpass("Passphrase: ")
        if confirm and getpass.getpass("The same again: ") != text:
            raise FreeholdError("The two passphrases differ. Nothing was written.")
    else:
        text = sys.stdin.buffer.readline().decode("utf-8-sig", "surrogateescape")
    if not (passphrase := text.rstrip("\r\n")):
        raise FreeholdError(
            f"An encrypted backup needs its passphrase. Type it, set {VARIABLE}, or give "
            "--passphrase-file."
        )
    return passphrase
