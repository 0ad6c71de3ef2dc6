"""Read mail: its headers, its body and its attachments."""

import base64
import email
import email.policy
import io
import mimetypes
import re
from collections.abc import Iterator
from email.message import EmailMessage, MIMEPart
from typing import cast

import webencodings

from . import html
from .dispatch import guarded
from .kinds import HEAD_BYTES
from .parts import Omission, ParseJob, Part
from .text import decode

_HEADERS = ("From", "To", "Cc", "Date", "Subject")
_ENCODING = "Content-Transfer-Encoding"
_NEXT_MAIL = re.compile(
    rb"^From \S+ +\w{3},? [\w ]+ \d\d:\d\d[^\n]*\d{4}[^\n]*\n(?=[\w-]+:)", re.MULTILINE
)
#: A smaller picture inside the body is a logo or an icon.
_MIN_INLINE_PICTURE_BYTES = 20_000
_TAG = re.compile(rb"<[^<>]*>|&nbsp;")
_NO_REFOLDING = email.policy.default.clone(refold_source="none")
_SIGNATURES = ("pkcs7-signature", "x-pkcs7-signature", "pgp-signature")
_ENCRYPTED = ("encrypted", "pkcs7-mime", "x-pkcs7-mime")


def read(content: bytes, job: ParseJob) -> Iterator[Part]:
    if job.kind == "msg":
        yield from _outlook(content, job)
        return
    content = content.removeprefix(b"\xef\xbb\xbf")
    # Old Mac programs end their lines with a carriage return alone.
    if b"\n" not in content[:HEAD_BYTES]:
        content = content.replace(b"\r", b"\n")
    if job.kind == "mbox":
        for number, one in enumerate(filter(None, _NEXT_MAIL.split(content)), 1):
            yield from guarded(f"mail {number}", _mail(one, job))
            yield "\n---\n\n"
    else:
        yield from _mail(content, job)


def _mail(content: bytes, job: ParseJob) -> Iterator[Part]:
    mail = email.message_from_bytes(content, EmailMessage, policy=email.policy.default)
    for inner in mail.walk():
        # The library leaves a part undecoded if a space or a comment follows its encoding's name.
        encoding = inner.get(_ENCODING)
        if encoding and encoding.cte != encoding.lower():
            inner.replace_header(_ENCODING, encoding.cte)
    given = {name.title(): value for name, value in mail.raw_items()}
    yield "".join(f"{name}: {_header(given[name])}\n" for name in _HEADERS if given.get(name))
    leaves = list(_leaves(mail))
    yield "".join(f"Attached: {name}\n" for part in leaves if (name := part.get_filename()))
    for part in leaves:
        yield from _part(part, job)


def _header(value: str) -> str:
    """Read a header as free text, because a malformed address makes its own parser raise."""
    text = decode(value.encode("ascii", "surrogateescape").replace(b"\0", b""))[0]
    return str(email.policy.default.header_factory("Subject", " ".join(text.split())))


def _leaves(part: MIMEPart) -> Iterator[MIMEPart]:
    """Yield each part that has content of its own. Of alternatives, only the richest is taken."""
    subtype = part.get_content_subtype()
    has_parts = part.get_content_maintype() == "multipart" and part.is_multipart()
    if not has_parts or subtype in _ENCRYPTED:
        if subtype not in _SIGNATURES:
            yield part
        return
    inner = list(part.iter_parts())
    if subtype == "alternative":
        # A plain version may be a stub, or have lost a table. An invitation is no version at all.
        invitations = [one for one in inner if one.get_content_subtype() == "calendar"]
        versions = [one for one in inner if one not in invitations and not _is_blank(one)]
        inner = versions[-1:] + invitations
    for one in inner:
        yield from _leaves(one)


def _is_blank(part: MIMEPart) -> bool:
    content = part.get_payload(decode=True)
    return isinstance(content, bytes) and not _TAG.sub(b"", content).strip()


def _part(part: MIMEPart, job: ParseJob) -> Iterator[Part]:
    media_type, name = part.get_content_type(), part.get_filename()
    content, is_inline = part.get_payload(decode=True), not part.is_attachment()
    if part.get_content_subtype() in _ENCRYPTED:
        yield Omission("the mail's content, because it is encrypted")
    elif not isinstance(content, bytes):
        # It is a forwarded mail, or the report in a bounce.
        content = b"\n".join(
            one.as_bytes(policy=_NO_REFOLDING) for one in cast(list[MIMEPart], part.get_payload())
        )
        if part.get(_ENCODING, "").lower() == "base64":
            content = base64.b64decode(content)
        suffix = ".eml" if media_type in ("message/rfc822", "message/global") else ".txt"
        yield from job.read_inner((name or "enclosed").removesuffix(suffix) + suffix, content)
    elif media_type.startswith(("text/", "multipart/")) and is_inline and not name:
        text = _decoded(content, part.get_content_charset(""))
        yield "\n"
        yield from html.parts_of(text) if media_type == "text/html" else [f"{text}\n"]
    elif is_inline and media_type.startswith("image/") and len(content) < _MIN_INLINE_PICTURE_BYTES:
        yield f"[Picture: {name or 'without a name'}]\n"
    else:
        suffix = mimetypes.guess_extension(media_type) or ""
        yield from job.read_inner(name or f"attachment{suffix}", content)


def _decoded(content: bytes, charset: str) -> str:
    """Decode a body. Mail uses the web's names for encodings, some of which Python lacks."""
    declared = webencodings.lookup(charset) if charset != "us-ascii" else None
    return str(webencodings.decode(content, declared)[0]) if declared else decode(content)[0]


def _outlook(content: bytes, job: ParseJob) -> Iterator[Part]:
    from oxmsg import Message

    mail = Message.load(io.BytesIO(content))
    recipients = ", ".join(f"{one.name} <{one.email_address}>" for one in mail.recipients)
    values = (mail.sender, recipients, mail.message_headers.get("Cc"), mail.sent_date, mail.subject)
    headers = zip(_HEADERS, values, strict=True)
    yield "".join(f"{name}: {value}\n" for name, value in headers if value)
    yield "".join(f"Attached: {one.file_name}\n" for one in mail.attachments if one.file_name)
    yield "\n"
    if mail.html_body:
        yield from html.parts_of(mail.html_body)
    elif mail.body:
        yield f"{mail.body}\n"
    else:
        yield Omission("the mail's body, which is empty or only in Outlook's rich text")
    for one in mail.attachments:
        name = one.file_name or "attachment"
        if one.attached_by_value and one.file_bytes is not None:
            yield from job.read_inner(name, one.file_bytes)
        else:
            yield Omission(f"{name}, which is an Outlook item or a link")
