"""The settings of traces, logs and checks."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from freehold.labels import DataClass, up_to
from freehold.settings.values import ExactUrl, HeaderName, Location, Secret, Table

Printable = Annotated[str, Field(pattern=r"^[ -~]+$")]


class TraceSettings(Table):
    #: The collector's whole address, which usually ends in `/v1/traces`.
    url: ExactUrl
    location: Location = "local"
    content: bool = False
    #: The highest class whose content is sent. By default, that depends on the location.
    data_class: Literal["public", "private"] | None = None
    username: Annotated[str, Field(pattern=r"^[!-9;-~]+$")] | None = None
    password: Secret | None = None
    headers: dict[HeaderName, Secret | Printable] = {}

    @property
    def readable(self) -> tuple[DataClass, ...]:
        usual: DataClass = "private" if self.location == "local" else "public"
        return up_to(self.data_class or usual) if self.content else ()

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        self.require_location(self.url)
        if bool(self.username) != bool(self.password):
            raise ValueError("username and password go together")
        if self.data_class and not self.content:
            raise ValueError("data_class goes with content = true")
        return self


class MonitoringSettings(Table):
    #: The format of standard error. The log file is always JSON.
    log_format: Literal["text", "json"] = "text"
    check_seconds: Annotated[float, Field(gt=0, le=3600)] = 120
    traces: TraceSettings | None = None
