"""The settings of tasks, their repositories and their return addresses."""

from typing import Annotated, Self

from pydantic import Field, PositiveInt, model_validator

from freehold.labels import DataClass
from freehold.settings.values import MEMBERS, ExactUrl, Secret, Table


class TaskSettings(Table):
    slots: PositiveInt = 2
    agent: str = "supervisor"
    review: bool = False
    #: This maps a submitter's name, or `*`, to the account whose authority their tasks have.
    accounts: dict[str, str] = {}


class RepositorySettings(Table):
    path: str
    revision: str = "HEAD"
    groups: list[str] = [MEMBERS]
    data_class: DataClass = "private"


class ReturnSettings(Table):
    url: ExactUrl | None = None
    secret: Secret | None = None
    command: Annotated[list[str], Field(min_length=1)] | None = None
    ssh: Annotated[str, Field(pattern=r"^\w\S*$")] | None = None
    identity: str | None = None
    known_hosts: str | None = None
    groups: list[str] = [MEMBERS]
    timeout: Annotated[float, Field(gt=0, le=600)] = 30

    @property
    def needs_thread(self) -> bool:
        return bool(self.ssh) or any("{thread}" in word for word in self.command or ())

    @model_validator(mode="after")
    def _check_transport(self) -> Self:
        if [self.url, self.command, self.ssh].count(None) != 2:
            raise ValueError("give one of url, command and ssh")
        if bool(self.url) != bool(self.secret):
            raise ValueError("url goes with secret, which signs each event")
        if bool(self.ssh) != bool(self.identity) or (self.known_hosts and not self.ssh):
            raise ValueError("ssh goes with identity, the file of its key")
        if self.command and "{" in self.command[0]:
            raise ValueError("command: the program cannot be a placeholder")
        return self
