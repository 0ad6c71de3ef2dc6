"""How much a workspace and a person may hold, and what to say to someone who reaches that."""

from dataclasses import dataclass
from typing import Literal

from freehold.settings.upkeep import QuotaSettings
from freehold.store.disk import amount

WORKSPACE_BYTES, PERSON_BYTES = 20 << 30, 100 << 30

ASK_AN_ADMIN = "An admin can raise the quota on the page Admin > Storage."


@dataclass(frozen=True)
class SpaceLimit:
    kind: Literal["workspace", "person", "disk"]
    used: int
    most: int

    @property
    def room(self) -> int:
        return self.most - self.used

    @property
    def margin(self) -> int:
        """With less room than this, the limit counts as reached."""
        return max(0, min(self.most // 100, 1 << 20))

    @property
    def is_reached(self) -> bool:
        return self.room <= self.margin

    @property
    def is_near(self) -> bool:
        return self.room <= self.most // 10

    @property
    def advice(self) -> str:
        """A message for a model or a person that names the limit and says what to do."""
        share = f"{amount(self.used)} of its quota of {amount(self.most)}"
        if self.kind == "workspace":
            return f"This workspace holds {share}. Delete files from it. {ASK_AN_ADMIN}"
        if self.kind == "person":
            return (
                f"This account holds {share}. Delete files, from workspaces or the library. The "
                f"page Your account, under your name, shows what is largest. {ASK_AN_ADMIN}"
            )
        return "Freehold's disk is almost full. Delete files, or ask an admin to free some space."


@dataclass(frozen=True)
class Quotas:
    """What an admin has set. Where nothing is set, the default applies.

    A default is lowered to a share of the space that is left, so that on a small disk one
    workspace leaves room for the next, and one person for the others.
    """

    given: QuotaSettings

    def of_workspace(self, used: int, taken: int, spare: int) -> SpaceLimit:
        """Return a workspace's limit. `taken` is its share of the disk, counting inodes too."""
        if self.given.workspace_mib:
            return SpaceLimit("workspace", used, self.given.workspace_mib << 20)
        most = min(WORKSPACE_BYTES, _share(1 / 2, used, taken, spare))
        return SpaceLimit("workspace", used, most)

    def of_person(self, account_id: str, used: int, taken: int, spare: int | None) -> SpaceLimit:
        """Return a person's limit. `taken` omits S3, and `spare` is None for a write to S3."""
        if mebibytes := self.given.people.get(account_id) or self.given.person_mib:
            return SpaceLimit("person", used, mebibytes << 20)
        if spare is None:
            return SpaceLimit("person", used, PERSON_BYTES)
        return SpaceLimit("person", used, min(PERSON_BYTES, _share(3 / 4, used, taken, spare)))


def _share(fraction: float, used: int, taken: int, spare: int) -> int:
    """Return what `used` will be once its owner takes this fraction of the available space."""
    return max(0, used + int((spare + taken) * fraction) - taken)
