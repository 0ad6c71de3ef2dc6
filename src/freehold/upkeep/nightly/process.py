"""Make one nightly backup in a process of its own, so that it takes no time from chats."""

import logging
import os
from pathlib import Path

from freehold.configuration.store import SettingsStore
from freehold.errors import Conflict, FreeholdError
from freehold.processes.child import Parent
from freehold.settings import load_settings
from freehold.store.migrate import open_database
from freehold.store.schema import now
from freehold.upkeep.backup import Backup
from freehold.upkeep.nightly.plan import plan_in, rotate
from freehold.vault import Vault

_SHOWN_FAULTS = 3
# With much more, a busy model would starve it while it holds a snapshot of the database open.
_NICENESS = 5

log = logging.getLogger(__name__)


def main() -> None:
    """Report whether a backup was `written`, and any `problem`, or that the home is `busy`."""
    parent = Parent()
    os.nice(_NICENESS)
    try:
        problem = _back_up(Path(parent.orders["home"]))
        parent.report(written=True, problem=problem)
    except Conflict:
        parent.report(busy=True)
    except FreeholdError as error:
        parent.report(problem=str(error))
    except OSError as error:
        parent.report(problem=f"It could not be written: {_described(error)}")


def _back_up(home: Path) -> str | None:
    """Write a backup and delete old ones. Return any problem that did not prevent the writing."""
    file = load_settings(home)
    with open_database(home, file.database_url(home)) as database:
        vault = Vault(home, database, file.secrets_key)
        store = SettingsStore(home, file, vault)
        if not (plan := plan_in(store)):
            raise FreeholdError("Nightly backups have been switched off.")
        plan.require_folder()
        settings, passphrase = store.current, plan.read_passphrase(vault)
        job = Backup.of(home, settings, vault, log.warning, passphrase=passphrase, nightly=True)
        written = job.write(plan.new_path(now()))
    try:
        rotate(home, written, plan.keep)
    except OSError as error:
        return f"It was written, but an old one could not be removed: {_described(error)}"
    if job.faults:
        faults = "; ".join(fault.rstrip(".") for fault in job.faults[:_SHOWN_FAULTS])
        return f"It is incomplete, so the earlier good ones are kept. {faults}."
    return None


def _described(error: OSError) -> str:
    return f"{error.strerror} ({error.filename})." if error.filename else f"{error.strerror}."


if __name__ == "__main__":
    main()
