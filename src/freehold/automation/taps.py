"""The tokens behind a notification's buttons. Each stands for one verdict, or one rating."""

import hashlib
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa
from itsdangerous import BadData, URLSafeSerializer
from pydantic import BaseModel

from freehold.accounts import people
from freehold.errors import Conflict, Unauthenticated
from freehold.runs import decisions, status
from freehold.runs.decisions import Principal, Settlement
from freehold.runs.journal import Journal
from freehold.store.schema import now
from freehold.tools.tool import digest_of

_REFUSED = "This link is not valid, or has expired."


class Tap(BaseModel, frozen=True):
    kind: Literal["decision", "rating"]
    owner: str
    #: This is the id of the decision, or of the item to rate.
    id: str
    verdict: str
    digest: str = ""
    expires_at: int


def digest_for(decision: status.Decision) -> str:
    return digest_of([decision.tool, decision.arguments])


@dataclass(frozen=True)
class Taps:
    key: bytes
    journal: Journal

    def sign(self, tap: Tap) -> str:
        return self._serializer.dumps([value for _, value in tap])

    def read(self, tx: sa.Connection, token: str) -> tuple[Principal, Tap]:
        try:
            tap = Tap(**dict(zip(Tap.model_fields, self._serializer.loads(token), strict=True)))
        except (BadData, UnicodeError):
            raise Unauthenticated(_REFUSED) from None
        if now() >= tap.expires_at or (account := people.get(tx, tap.owner)).disabled:
            raise Unauthenticated(_REFUSED)
        return Principal(account, "notification", limited=True), tap

    def decision(self, tx: sa.Connection, person: Principal, tap: Tap) -> status.Decision:
        """Return the token's decision. Raise once it is settled, so the token shows no more."""
        if not (found := decisions.get(tx, person, tap.id)).pending:
            raise Conflict("This decision is already settled.")
        if digest_for(found) != tap.digest:
            raise Unauthenticated(_REFUSED)
        return found

    def settle(self, tx: sa.Connection, person: Principal, tap: Tap) -> None:
        self.decision(tx, person, tap)
        given = Settlement.model_validate({"verdict": tap.verdict})
        if decisions.settle(tx, self.journal, person, tap.id, given) == "expired":
            raise Unauthenticated(_REFUSED)

    @property
    def _serializer(self) -> URLSafeSerializer:
        return URLSafeSerializer(self.key, "tap", signer_kwargs={"digest_method": hashlib.sha256})
