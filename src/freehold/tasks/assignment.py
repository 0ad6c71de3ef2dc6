"""What a task is asked to do, and the prompts for its agent and its reviewer."""

from typing import Annotated, Self

from pydantic import AfterValidator, Base64Bytes, BaseModel, BeforeValidator, Field, model_validator

from freehold.labels import DataClass
from freehold.needs import Needs

THREAD = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,127}$"


_INSTRUCTIONS = (
    "Nobody is watching. Use checkpoint to note progress, and ask_user only if you cannot go on. "
    "When the work is done and checked, call report: without that it does not count."
)


def not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def _as_text(given: object) -> object:
    if isinstance(given, list) and all(isinstance(line, str) for line in given):
        return "\n".join(f"- {line}" for line in given)
    return given or ""


#: This accepts a text, or a list of texts that becomes bullet points.
Points = Annotated[str, Field(max_length=20_000), BeforeValidator(_as_text)]
Label = Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,200}$")]


class AssignmentFields(BaseModel):
    objective: Annotated[str, Field(max_length=100_000), AfterValidator(not_blank)]
    boundaries: Points = Field("", description="What it must not do or change")
    evidence_wanted: Points = Field("", description="What would show that it is done")
    repository: Label | None = Field(None, description="The name of a configured repository")
    revision: Label | None = Field(None, description="A branch, tag or commit of it")
    notify: Label | None = Field(None, description="The name of a return address")
    thread: Annotated[str, Field(pattern=THREAD)] | None = Field(
        None, description="Your own thread's id, for the return address"
    )
    review: bool | None = Field(None, description="Have a fresh reviewer check the result")


class Submission(AssignmentFields, extra="forbid"):
    patch: str | None = Field(None, description="Unpublished work, as a git patch")
    handover: Base64Bytes | None = Field(None, description="Or a patch or git bundle, in base64")
    agent: Label | None = None
    model: Label | None = None
    data_class: DataClass | None = None
    needs: Needs = Needs()

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        for name in ("revision", "patch", "handover"):
            if getattr(self, name) is not None and not self.repository:
                raise ValueError(f"{name} needs a repository")
        if self.thread and not self.notify:
            raise ValueError("thread needs notify")
        if self.patch is not None and self.handover is not None:
            raise ValueError("give either patch or handover")
        return self


class Assignment(AssignmentFields):
    """A submission with its defaults filled in, and its revision resolved to a commit."""

    branch: str | None = None
    handed_over: bool = False
    #: This names the account with whose authority the task runs.
    account: str

    def for_agent(self) -> str:
        place = f"The workspace is a checkout of {self.repository}, on the branch {self.branch}."
        parts = {"Objective": self.objective, "Boundaries": self.boundaries}
        parts["Evidence wanted"] = self.evidence_wanted
        return _sections(parts, f"{place} {_INSTRUCTIONS}" if self.repository else _INSTRUCTIONS)

    def for_reviewer(self, result: str) -> str:
        parts = {"Objective": self.objective, "Boundaries": self.boundaries, "Result": result}
        return _sections(parts, "Review this result, and call verdict.")


def _sections(parts: dict[str, str], closing: str) -> str:
    return "\n\n".join([*(f"{title}:\n{text}" for title, text in parts.items() if text), closing])
