"""Turn what an OpenID provider says of a person into an account."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from freehold.accounts import people, tokens
from freehold.errors import Forbidden
from freehold.settings import OidcSettings


def sign_in(
    tx: sa.Connection, settings: OidcSettings, claims: Mapping[str, Any]
) -> str | Forbidden:
    """Return a cookie, or the refusal. Raising it would roll back the removal of lost groups."""
    theirs = claims.get(settings.groups_claim) or []
    theirs = {str(group) for group in (theirs if isinstance(theirs, list) else [theirs])}
    groups = [ours for name, ours in settings.groups.items() if name in theirs]
    # Match accounts by subject, since many providers let a person choose their own name.
    subject = f"{settings.issuer} {claims['sub']}"
    account = people.where(tx, people.accounts.c.subject == subject)
    if account is None and groups:
        name = str(claims.get("preferred_username") or claims.get("email") or claims["sub"])
        account = people.add(tx, "-".join(name.split()), groups=groups)
    if account:
        admin = account.admin if settings.admin_group is None else settings.admin_group in theirs
        people.change(tx, account.id, subject=subject, groups=groups, admin=admin and bool(groups))
    if account is None or not groups:
        return Forbidden("You are in none of the groups that may use Freehold. Ask an admin.")
    if account.disabled:
        return Forbidden("This account is disabled.")
    return tokens.issue(tx, "cookie", account.id)
