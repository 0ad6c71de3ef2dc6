"""Who is searching, which decides the documents and memories that a search may return."""

from collections.abc import Sequence
from dataclasses import dataclass

from freehold.accounts.people import Account
from freehold.labels import DataClass, up_to


@dataclass(frozen=True)
class Searcher:
    account: Account
    #: The data classes that may be returned, and the data class of the query.
    classes: Sequence[DataClass] = up_to("local-only")
    data_class: DataClass = "private"
    #: A chat sees only its own project's things. A person sees those of all their projects.
    in_chat: bool = False
    project_id: str | None = None
    #: The scopes of memory that may be recalled from. None means all of them.
    scopes: Sequence[str] | None = None

    def sees_project(self, project_id: str | None) -> bool:
        return not self.in_chat or project_id in (None, self.project_id)
