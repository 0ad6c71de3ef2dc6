"""The record of a chat's moves between projects, with the new names that its files got."""

from collections.abc import Mapping

from pydantic import BaseModel

from freehold.labels import Labels
from freehold.workspace.files import renamed_path


class Renames(BaseModel, frozen=True):
    move: str
    #: The chat's latest run before the move.
    after: str
    paths: dict[str, str]


class Moves(BaseModel, frozen=True):
    #: The labels of the projects from which the chat has taken files.
    labels: Labels = Labels()
    renames: list[Renames] = []
    #: While its files are on their way, the projects that they are leaving and joining.
    pending: list[str] = []

    def renamed_since(self, run_id: str) -> dict[str, str]:
        """Return the present path of everything that has had another one since that run."""
        paths: dict[str, str] = {}
        for renames in self.renames:
            if run_id <= renames.after:
                paths = _followed_by(paths, renames.paths)
        return paths


def _followed_by(earlier: Mapping[str, str], later: Mapping[str, str]) -> dict[str, str]:
    first_renamed = {old: new for old, new in later.items() if old not in earlier.values()}
    both = first_renamed | {old: renamed_path(new, later) for old, new in earlier.items()}
    return {old: new for old, new in both.items() if old != new}
