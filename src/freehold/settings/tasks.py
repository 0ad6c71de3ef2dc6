"""The settings of tasks, their repositories and their return addresses."""

from typing import Annotated, Self

from pydantic import Field, PositiveInt, model_validator

from freehold.errors import FieldError
from freehold.settings.forms import Privacy, about, advanced
from freehold.settings.page import FileOnly, HostPath
from freehold.settings.values import MEMBERS, ExactUrl, Secret, Table

_Groups = Annotated[list[str], about("Groups", "Their members may use it.", choices="groups")]


class TaskSettings(Table):
    slots: Annotated[PositiveInt, about("Tasks at once", "Further ones are turned away.")] = 2
    agent: Annotated[str, about("Agent", "For a task that names none.", choices="agents")] = (
        "supervisor"
    )
    review: Annotated[
        bool, about("Review the work", "A second agent checks it, unless the task says otherwise.")
    ] = False
    accounts: Annotated[
        dict[str, str],
        advanced(
            "Dedicated accounts",
            "A person's name, or * for all, with the account whose permissions their tasks have.",
        ),
    ] = {}


class RepositorySettings(Table):
    path: Annotated[HostPath, about("Folder", "The top of a git repository on Freehold's machine.")]
    revision: Annotated[
        str, advanced("Revision", "The branch or commit for a task that names none.")
    ] = "HEAD"
    groups: _Groups = [MEMBERS]
    data_class: Privacy = "private"


class ReturnSettings(Table):
    url: Annotated[
        ExactUrl | None,
        about("Address", "Each event is posted here, with the task's id and state."),
    ] = None
    secret: Annotated[
        Secret | None, about("Secret", "It signs each event. Give the receiver the same one.")
    ] = None
    command: FileOnly[Annotated[list[str], Field(min_length=1)] | None] = None
    ssh: FileOnly[Annotated[str, Field(pattern=r"^\w\S*$")] | None] = None
    identity: FileOnly[str | None] = None
    known_hosts: FileOnly[str | None] = None
    groups: _Groups = [MEMBERS]
    timeout: Annotated[
        float, Field(gt=0, le=600), advanced("Seconds to wait", "For the receiver's answer.")
    ] = 30

    @property
    def needs_thread(self) -> bool:
        return bool(self.ssh) or any("{thread}" in word for word in self.command or ())

    @model_validator(mode="after")
    def _check_transport(self) -> Self:
        if [self.url, self.command, self.ssh].count(None) != 2:
            raise FieldError("url", "give one of url, command and ssh", on_page="is required")
        if bool(self.url) != bool(self.secret):
            raise FieldError(
                "secret",
                "url goes with secret, which signs each event",
                on_page="is required, since it signs each event",
            )
        if bool(self.ssh) != bool(self.identity) or (self.known_hosts and not self.ssh):
            raise ValueError("ssh goes with identity, the file of its key")
        if self.command and "{" in self.command[0]:
            raise ValueError("command: the program cannot be a placeholder")
        return self
