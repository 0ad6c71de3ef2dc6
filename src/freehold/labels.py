"""Labels say how private and how trustworthy a chat's content is. They only ever rise."""

from typing import Literal, cast, get_args

from pydantic import BaseModel, Field

DataClass = Literal["public", "private", "local-only"]
ThingKind = Literal["chat", "project", "file", "document", "memory", "skill", "schedule"]


def kind_of(thing: str) -> ThingKind:
    """Return the kind of a labelled thing from its name, such as `file:ID`."""
    return cast(ThingKind, thing.partition(":")[0])


def higher(one: DataClass, other: DataClass) -> DataClass:
    return max(one, other, key=get_args(DataClass).index)


def up_to(data_class: DataClass) -> tuple[DataClass, ...]:
    """Return this data class and all the lower ones."""
    classes: tuple[DataClass, ...] = get_args(DataClass)
    return classes[: classes.index(data_class) + 1]


class Labels(BaseModel, frozen=True):
    data_class: DataClass = "public"
    untrusted: bool = False
    #: The latest untrusted sources that were read, to show when a person approves a call.
    sources: tuple[str, ...] = ()
    #: The stores from which private data was read, such as the library or a tool server.
    stores: tuple[str, ...] = ()
    #: The things that these labels came from. Code that stores labels records a copy from each.
    #: Origins are not stored with the labels, and do not count when labels are compared.
    origins: frozenset[str] = Field(frozenset(), exclude=True)

    @classmethod
    def of_origin(cls, kind: ThingKind, thing_id: str) -> "Labels":
        return cls(origins=frozenset({f"{kind}:{thing_id}"}))

    @classmethod
    def of_stored(cls, store: str, data_class: DataClass) -> "Labels":
        """Return the labels of data that was read from a store, such as the library."""
        return cls(data_class=data_class, stores=() if data_class == "public" else (store,))

    @classmethod
    def of_untrusted(cls, source: str | None) -> "Labels":
        return cls(untrusted=True, sources=(source[:200],)) if source else cls()

    def without_origins(self) -> "Labels":
        return self.model_copy(update={"origins": frozenset()}) if self.origins else self

    def covers(self, other: "Labels") -> bool:
        """Return whether `other` adds nothing that policy reads. Sources are only for display."""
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
