"""The settings of knowledge, memory and skills."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from freehold.labels import DataClass, up_to
from freehold.settings.values import Location, Secret, Table, Url


class SearchService(Table):
    url: Url | None = None
    model: str | None = None
    api_key: Secret | None = None
    location: Location = "local"
    #: The highest data class that the server may be sent, if it is in the cloud.
    data_class: Literal["public", "private"] = "public"

    @property
    def readable(self) -> tuple[DataClass, ...]:
        return up_to("local-only" if self.location == "local" else self.data_class)

    @model_validator(mode="after")
    def _check_location(self) -> Self:
        if self.url:
            self.require_location(self.url)
        elif misplaced := self.model_fields_set & {"model", "api_key", "location", "data_class"}:
            raise ValueError(f"{min(misplaced)} goes with url")
        return self


class EmbeddingSettings(SearchService):
    #: It has no effect, since one embedder serves every language. Older settings files name it.
    profile: Literal["english", "multilingual"] = "english"
    query_prefix: str = ""
    passage_prefix: str = ""


class RerankSettings(SearchService):
    enabled: bool = True
    format: Literal["cohere", "tei"] = "cohere"


class CollectionSettings(Table):
    folder: str | None = None
    paperless: Url | None = None
    token: Secret | None = None
    owner: str | None = None
    group: str | None = None
    canonical: bool = False
    data_class: DataClass = "private"
    seconds: Annotated[float, Field(ge=0.1)] = 60

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if (self.folder is None) == (self.paperless is None):
            raise ValueError("give either folder or paperless")
        if (self.owner is None) == (self.group is None):
            raise ValueError("give either owner or group")
        if bool(self.paperless) != bool(self.token):
            raise ValueError("paperless goes with token")
        return self


class KnowledgeSettings(Table):
    convert_seconds: PositiveInt = 900
    convert_memory_mib: PositiveInt = 4096


class MemorySettings(Table):
    #: The tokens for what is recalled unasked with each message. With 0, nothing is recalled.
    pack_tokens: NonNegativeInt = 400


class SkillSettings(Table):
    #: A chat is reviewed after this many steps with tools. With 0, it is reviewed only on request.
    review_after: NonNegativeInt = 12
