"""Remove runs and files once they are older than the operator keeps them."""

from freehold.app import App


async def keep_tidy(app: App) -> None:
    """It runs on one process of an installation, until it is cancelled."""
