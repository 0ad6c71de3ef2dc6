"""Format the date and time of a comment in the same way for every file format."""

from datetime import datetime


def to_the_minute(stored: str | None) -> str:
    """Shorten an ISO 8601 time. Programs store zeros for an unknown one, which gives "".

    The zone is left out, because Word marks its author's local time as UTC.
    """
    text = (stored or "").strip()[:16]
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return ""
    return f"{moment:%Y-%m-%d %H:%M}"[: len(text)] if moment.year > 1900 else ""


def from_fields(year: int, month: int, day: int, hour: int, minute: int) -> str:
    return f"{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}"


def from_word(bits: int) -> str:
    """DOC and RTF files pack a time into 32 bits, which [MS-DOC] calls a DTTM."""
    year = 1900 + (bits >> 20 & 511)
    return from_fields(year, bits >> 16 & 15, bits >> 11 & 31, bits >> 6 & 31, bits & 63)
