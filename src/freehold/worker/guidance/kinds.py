"""The kinds of thing that a message can ask for."""

from enum import StrEnum


class Kind(StrEnum):
    """The values are the words that the model reads and writes."""

    REPLY = "reply"
    QUESTION = "question"
    PERSONAL = "personal question"
    CALCULATION = "calculation"
    EDIT = "change file"
    CREATE = "new file"
    REMINDER = "reminder"
    REMEMBER = "remember fact"
    WEB = "internet"
    STATUS = "status check"
    ACTION = "action"


#: The kinds of message that ask for something to be changed.
CHANGING = frozenset({Kind.EDIT, Kind.CREATE, Kind.REMINDER, Kind.REMEMBER, Kind.ACTION})
