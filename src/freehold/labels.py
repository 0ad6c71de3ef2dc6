"""What a chat branch has read. Labels only rise."""

from typing import Literal, get_args

from pydantic import BaseModel

DataClass = Literal["public", "private", "local-only"]


class Labels(BaseModel, frozen=True):
    data_class: DataClass = "public"
    untrusted: bool = False

    def __or__(self, other: "Labels") -> "Labels":
        return Labels(
            data_class=max(self.data_class, other.data_class, key=get_args(DataClass).index),
            untrusted=self.untrusted or other.untrusted,
        )
