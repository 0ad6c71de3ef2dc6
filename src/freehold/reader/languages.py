"""The languages that the household reads."""

import sqlalchemy as sa

from freehold.accounts.people import accounts


def of_household(tx: sa.Connection) -> list[str]:
    """Each person's language comes from their browser, or from their account's page."""
    spoken = sa.select(accounts.c.language).where(accounts.c.language.is_not(None)).distinct()
    return sorted(tx.scalars(spoken))
