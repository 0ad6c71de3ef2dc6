"""The settings of knowledge, memory and skills."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from freehold.errors import FieldError
from freehold.labels import DataClass, up_to
from freehold.settings.forms import Privacy, about, advanced
from freehold.settings.page import FileOnly, HostPath
from freehold.settings.values import Location, Secret, Table, Url

ServerKey = Annotated[Secret | None, about("API key", "If the server asks for one.")]
ServerLocation = Annotated[
    Location,
    about(
        "Location",
        "Where the server and its model run. Local-only data never goes to the cloud.",
        labels={"local": "On our own machines", "cloud": "In the cloud"},
    ),
]


class SearchService(Table):
    url: Annotated[
        Url | None,
        about("Address", "The server's, usually ending in /v1. Empty uses the built-in model."),
    ] = None
    model: Annotated[str | None, about("Model", "The name that the server knows it by.")] = None
    api_key: ServerKey = None
    location: ServerLocation = "local"
    data_class: Annotated[
        Literal["public", "private"],
        about(
            "It may be sent",
            "The most private data that may go to this server.",
            shown_if={"location": ["cloud"]},
            labels={"public": "Only public data", "private": "Private data too"},
        ),
    ] = "public"

    @property
    def readable(self) -> tuple[DataClass, ...]:
        return up_to("local-only" if self.location == "local" else self.data_class)

    @model_validator(mode="after")
    def _check_location(self) -> Self:
        if self.url:
            self.require_location(self.url)
        elif misplaced := self.model_fields_set & {"model", "api_key", "location", "data_class"}:
            raise FieldError(
                "url",
                f"{min(misplaced)} goes with url",
                on_page="is required if any of the server's other fields is filled in",
            )
        return self


class EmbeddingSettings(SearchService):
    #: It has no effect, since one embedder serves every language. Older settings files name it.
    profile: FileOnly[Literal["english", "multilingual"]] = "english"
    query_prefix: Annotated[
        str, advanced("Prefix for queries", 'For a model that wants one, such as "query: ".')
    ] = ""
    passage_prefix: Annotated[
        str, advanced("Prefix for passages", 'For a model that wants one, such as "passage: ".')
    ] = ""


class RerankSettings(SearchService):
    enabled: Annotated[
        bool, about("Rerank searches", "The results are better, and take a little longer.")
    ] = True
    format: Annotated[
        Literal["cohere", "tei"],
        advanced(
            "Its API",
            "Most servers have Cohere's. Text Embeddings Inference has its own.",
            labels={"cohere": "Cohere", "tei": "Text Embeddings Inference"},
        ),
    ] = "cohere"


class CollectionSettings(Table):
    folder: Annotated[
        HostPath | None, about("Folder", "A folder on Freehold's machine.", format="path")
    ] = None
    paperless: Annotated[
        Url | None,
        about("Paperless address", "Or a Paperless-ngx server, such as http://nas.lan:8000."),
    ] = None
    token: Annotated[
        Secret | None, about("Paperless token", "Paperless-ngx shows it under My Profile.")
    ] = None
    owner: Annotated[
        str | None, about("Owner", "The one person who can search it.", choices="accounts")
    ] = None
    group: Annotated[
        str | None, about("Group", "Or, with no owner, the group that can.", choices="groups")
    ] = None
    canonical: Annotated[
        bool, advanced("Outranks memories", "Where the two differ, these documents are believed.")
    ] = False
    data_class: Privacy = "private"
    seconds: Annotated[
        float, Field(ge=0.1), advanced("Seconds between looks", "How soon a change is noticed.")
    ] = 60

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if (self.folder is None) == (self.paperless is None):
            raise FieldError(
                "folder",
                "give either folder or paperless",
                on_page="Give either a folder or a Paperless address",
            )
        if (self.owner is None) == (self.group is None):
            raise FieldError(
                "owner", "give either owner or group", on_page="Choose either an owner or a group"
            )
        if bool(self.paperless) != bool(self.token):
            raise FieldError(
                "token",
                "paperless goes with token",
                on_page="is only for Paperless" if self.token else "is required for Paperless",
            )
        return self


class KnowledgeSettings(Table):
    convert_seconds: Annotated[
        PositiveInt, about("Seconds for each", "How long reading one file may take.")
    ] = 900
    convert_memory_mib: Annotated[
        PositiveInt, about("Memory for each", "The most that reading one file may use, in MiB.")
    ] = 4096


class MemorySettings(Table):
    pack_tokens: Annotated[
        NonNegativeInt,
        about("Tokens to recall", "How much is recalled unasked with a message. 0 is nothing."),
    ] = 400


class SkillSettings(Table):
    review_after: Annotated[
        NonNegativeInt,
        about("Steps before a review", "Only steps with tools count. 0 reviews only on request."),
    ] = 12
