"""What a chat branch has read. Labels only rise."""

from typing import Literal, cast, get_args

from pydantic import BaseModel, Field

DataClass = Literal["public", "private", "local-only"]
ThingKind = Literal["chat", "project", "file", "document", "memory", "skill", "schedule"]


def kind_of(thing: str) -> ThingKind:
    """A thing that carries labels is named by its kind and its id, as in `file:ID`."""
    return cast(ThingKind, thing.partition(":")[0])


def higher(one: DataClass, other: DataClass) -> DataClass:
    return max(one, other, key=get_args(DataClass).index)


def up_to(data_class: DataClass) -> tuple[DataClass, ...]:
    classes: tuple[DataClass, ...] = get_args(DataClass)
    return classes[: classes.index(data_class) + 1]


class Labels(BaseModel, frozen=True):
    data_class: DataClass = "public"
    untrusted: bool = False
    #: The latest untrusted things that it read, for a person who is asked to approve something.
    sources: tuple[str, ...] = ()
    #: Where the stored private data that it read is kept: the library, or a tool server.
    stores: tuple[str, ...] = ()
    #: The things whose labels these are. Whatever stores the labels records a copy of each. They
    #: are not themselves stored, and two labels that differ only in them are equal.
    origins: frozenset[str] = Field(frozenset(), exclude=True)

    @classmethod
    def of_origin(cls, kind: ThingKind, thing_id: str) -> "Labels":
        return cls(origins=frozenset({f"{kind}:{thing_id}"}))

    @classmethod
    def of_stored(cls, store: str, data_class: DataClass) -> "Labels":
        return cls(data_class=data_class, stores=() if data_class == "public" else (store,))

    @classmethod
    def having_read(cls, source: str | None) -> "Labels":
        return cls(untrusted=True, sources=(source[:200],)) if source else cls()

    def without_origins(self) -> "Labels":
        return self.model_copy(update={"origins": frozenset()}) if self.origins else self

    def covers(self, other: "Labels") -> bool:
        """In all that policy reads. Sources are only for show, and only the latest are kept."""
        return (self | other).model_copy(update={"sources": self.sources}) == self

    def __or__(self, other: "Labels") -> "Labels":
        return Labels(
            data_class=higher(self.data_class, other.data_class),
            untrusted=self.untrusted or other.untrusted,
            sources=tuple(dict.fromkeys(self.sources + other.sources))[-20:],
            stores=tuple(sorted({*self.stores, *other.stores})),
            origins=self.origins | other.origins,
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Labels) and self._stored == other._stored

    def __hash__(self) -> int:
        return hash(self._stored)

    @property
    def _stored(self) -> tuple[object, ...]:
        return self.data_class, self.untrusted, self.sources, self.stores
