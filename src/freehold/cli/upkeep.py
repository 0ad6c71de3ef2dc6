"""`freehold backup`, `freehold restore`, `freehold move` and `freehold machine`."""

import getpass
import os
import shlex
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer
from rich.filesize import decimal

from freehold.cli.installation import Installation
from freehold.cli.terminal import inert, tell
from freehold.errors import FreeholdError
from freehold.home import DATABASE_VARIABLE, SECRET_VARIABLE, open_home, read_text
from freehold.settings.values import is_loopback

machine = typer.Typer(help="Run Freehold on several machines.", no_args_is_help=True)

_VARIABLE = "FREEHOLD_BACKUP_PASSPHRASE"

#: The passphrase itself is never an argument, since other users can see those.
PassphraseFile = Annotated[
    Path | None,
    typer.Option(help=f"A file that holds the passphrase. Default: ${_VARIABLE}, or a prompt."),
]
Replace = Annotated[
    bool, typer.Option("--replace", help="Set aside what is there. It is not deleted.")
]


def backup(
    file: Annotated[Path, typer.Argument(help="The .tar.gz or .tar.gz.age file to write.")],
    encrypt: Annotated[
        bool, typer.Option("--encrypt", help="Encrypt it. A name that ends in .age does that too.")
    ] = False,
    passphrase_file: PassphraseFile = None,
) -> None:
    """Write the whole installation to one file. It can go on running."""
    from freehold.store import age
    from freehold.store.snapshot import DATABASE
    from freehold.upkeep.backup import Backup

    installation = Installation()
    home, settings = installation.home, installation.file
    if not (settings.database or any((home / name).exists() for name in (DATABASE, "ledger.key"))):
        raise FreeholdError(f"There is no installation in {home}. Check FREEHOLD_HOME.")
    passphrase = None
    # An empty variable counts, so that a script's mistake does not make an unencrypted backup.
    if encrypt or file.suffix == age.SUFFIX or passphrase_file or _VARIABLE in os.environ:
        passphrase = age.check_passphrase(_read_passphrase(passphrase_file, confirm=True))
    with installation.vault() as vault:
        job = Backup.of(home, settings, vault, tell, passphrase=passphrase)
        written = job.write(file)
    print(inert(f"Wrote {written} ({decimal(written.stat().st_size)})."))
    if written != file:
        tell(f"The earlier {file} stays, since it may have what this home has lost.")
    if passphrase:
        tell("It is encrypted. Without the passphrase, nobody can restore it.")
    else:
        tell("It holds the keys and everyone's data, and is not encrypted. See --encrypt.")
        if settings.secrets_key:
            tell("Restoring it needs the secrets_key that your settings name.")
    _raise_for_faults(job.faults)


def restore(
    file: Annotated[Path, typer.Argument(help="What freehold backup wrote.")],
    check: Annotated[bool, typer.Option("--check", help="Only verify the file.")] = False,
    replace: Replace = False,
    keep_settings: Annotated[
        bool,
        typer.Option(
            "--keep-settings", help="Restore into the database and buckets that this home names."
        ),
    ] = False,
    passphrase_file: PassphraseFile = None,
) -> None:
    """Verify a backup, and make it this home's installation. Stop the server first."""
    from freehold.store import age
    from freehold.store.archive import ArchiveReader

    passphrase = _read_passphrase(passphrase_file) if age.is_encrypted(file) else None
    reader = ArchiveReader(file, passphrase)
    taken = f"{datetime.fromtimestamp(reader.header.taken_at / 1000, UTC):%Y-%m-%d %H:%M} UTC"
    if check:
        from freehold.upkeep.integrity import check_backup

        entries, broken = check_backup(reader, open_home())
        _raise_for_faults(broken)
        print(f"All {entries} entries of the backup of {taken} are whole, and so is its database.")
        return
    from freehold.upkeep.restore import Restore

    installation = _InstallationWithoutSettings()
    installation.require_stopped()
    job = Restore(installation.home, reader, replace, keep_settings)
    job.carry_out()
    what = "the backup" if reader.header.whole else "the database and keys"
    print(inert(f"Restored {what} of {taken} into {installation.home}."))
    for kind, count in job.held_back.items():
        print(f"{kind}: {count}")
    for change in [*job.changes, *job.lost]:
        print(inert(change))
    for place in job.set_aside:
        print(inert(f"What was there is kept in {place}."))
    tell("Whatever was deleted, erased or revoked after that time is back.")


def move(
    file: Annotated[
        Path, typer.Argument(help="A TOML file with the new settings: database and library.")
    ],
    replace: Replace = False,
) -> None:
    """Move from SQLite and a folder to PostgreSQL and S3. Stop the server first."""
    from freehold.store.snapshot import DATABASE
    from freehold.upkeep.move import DatabaseMove, Destination

    installation = Installation()
    installation.require_stopped()
    if installation.file.database:
        raise FreeholdError("This installation is on PostgreSQL already.")
    if not (installation.home / DATABASE).exists():
        raise FreeholdError(f"There is no installation in {installation.home}.")
    destination = Destination(installation.home, installation.file, file)
    with installation.vault() as vault:
        job = DatabaseMove(installation.home, vault, destination.settings, replace)
        job.carry_out()
    rows = "The rows were there already" if job.rows is None else f"Copied {job.rows} rows"
    print(f"{rows}, and {job.files} files are in their new stores. All were read back.")
    if job.set_aside:
        print(f"What was there is kept in the schema {job.set_aside} of the database.")
    if destination.adopt():
        print("freehold.toml now names the new place. The old one is freehold.toml.before-move.")
    else:
        print("freehold.toml could not be changed. Before you start Freehold, give it these:\n")
        print(inert(destination.lines))
    tell(f"The old data is still in {DATABASE} and library/. Delete it once all is well.")
    _raise_for_faults(job.faults)


@machine.command()
def add() -> None:
    """Print the two variables with which another machine joins. They are secret."""
    from freehold.machines import joining, keys, records

    installation = Installation()
    if not (database := installation.file.database_url(installation.home)):
        raise FreeholdError(
            "Several machines need PostgreSQL and a bucket. To change over, see: "
            "freehold move --help"
        )
    with installation.vault() as vault, vault.database.reading() as tx:
        sealed = records.read_sharing(tx).sealed_keys
    home, file = installation.home, installation.file
    if not (bucket := file.library.s3):
        raise FreeholdError(joining.NEEDS_A_BUCKET)
    if not sealed:
        raise FreeholdError("Start Freehold here once, which puts its keys in the database.")
    keys.unsealed(home, sealed, secret := keys.secret_of(home, file.secrets_key))
    print(f"{DATABASE_VARIABLE}={shlex.quote(database)}")
    print(f"{SECRET_VARIABLE}={shlex.quote(secret)}")
    tell("Set these on the new machine, and run freehold worker or freehold serve there.")
    tell("Whoever has them can read all of Freehold's data, and rewrite its ledger.")
    addresses = {"the database": database, "the bucket": bucket.url}
    for section in (installation.settings.models, installation.settings.model_servers):
        addresses |= {f"the model server {name}": table.url for name, table in section.items()}
    for what, address in addresses.items():
        if is_loopback(address) or not urlsplit(address).hostname:
            tell(f"The address of {what} works only on this machine. Give one that all can reach.")


class _InstallationWithoutSettings(Installation):
    """Does not load the settings, since damage to them may be the reason for restoring."""

    def __init__(self) -> None:
        self.home, self._lock = open_home(), None


def _read_passphrase(file: Path | None, *, confirm: bool = False) -> str:
    """Read the passphrase from the file, the variable, a prompt or stdin, in that order."""
    if file is not None:
        text = read_text(file)
    elif _VARIABLE in os.environ:
        text = os.environ[_VARIABLE]
    elif sys.stdin.isatty():
        text = getpass.getpass("Passphrase: ")
        if confirm and getpass.getpass("The same again: ") != text:
            raise FreeholdError("The two passphrases differ. Nothing was written.")
    else:
        text = sys.stdin.buffer.readline().decode("utf-8-sig", "surrogateescape")
    if not (passphrase := text.rstrip("\r\n")):
        raise FreeholdError(
            f"An encrypted backup needs its passphrase. Type it, set {_VARIABLE}, or give "
            "--passphrase-file."
        )
    return passphrase


def _raise_for_faults(faults: list[str]) -> None:
    for fault in faults:
        tell(fault)
    if faults:
        raise FreeholdError(f"Not everything was whole: see the {len(faults)} lines above.")
