"""Files that hold other files."""

import base64
import io
import zipfile
from email.message import EmailMessage

import pytest

from freehold.reader.parsers.parts import Unreadable
from tests.support import documents as made
from tests.support.installation import on_one_database
from tests.support.reading import parsed, read_in_chat

HEBREW = "השרברב יגיע ביום חמישי"


def mail(subject, body, **attached):
    message = EmailMessage()
    message["From"], message["Subject"] = "desk@example.org", subject
    message.set_content(body)
    for name, content in attached.items():
        if isinstance(content, EmailMessage):
            message.add_attachment(content)
        else:
            message.add_attachment(content, "application", "octet-stream", filename=name)
    return message


def locked(archive, name):
    """Mark a member as encrypted, in the list at the archive's end."""
    flags = archive.rindex(name.encode()) - 46 + 8
    return archive[:flags] + b"\x01" + archive[flags + 1 :]


@pytest.mark.parametrize(
    ("charset", "codec", "text"),
    [
        ("iso-8859-8-i", "iso-8859-8", HEBREW),
        ("ks_c_5601-1987", "cp949", "화요일에 갑니다"),
        ("iso-8859-1", "cp1252", "It costs 5 €"),
        ("us-ascii", "utf-8", "Grüße aus Köln"),
        ("x-unknown", "utf-8", "Grüße aus Köln"),
    ],
)
def test_a_mail_is_read_whatever_its_encoding_is_called(charset, codec, text):
    head = f"Subject: A\nContent-Type: text/plain; charset={charset}\n"
    head += "Content-Transfer-Encoding: base64\n\n"
    assert text in parsed("a.eml", head.encode() + base64.b64encode(text.encode(codec)))


def test_a_mail_gives_its_rich_version_once_and_a_mailbox_every_mail():
    message = mail("Offer", "Please switch on HTML.")
    message.add_alternative("<p>Two crates of pears</p>", "html")
    second = mail("Reply", "We take one.")
    start = b"From desk@example.org Mon Jan  4 09:00:00 2027\n"
    text = parsed("all.mbox", b"\n".join(start + one.as_bytes() for one in (message, second)))
    assert (text.count("Two crates of pears"), "switch on" in text) == (1, False)
    assert "Subject: Reply\n\nWe take one." in text


@pytest.mark.parametrize(
    "content",
    [
        b"To: a@\nCc: :;@\n\nMiete f\xfcr K\xf6ln",
        b"Subject: Miete f\xfcr K\xf6ln\n\n",
        b"Content-Type: multipart/mixed; boundary=X\n\nMiete f\xc3\xbcr K\xc3\xb6ln",
        b"Content-Type: multipart/alternative; boundary=X\n\n--X\n\nMiete f\xfcr K\xf6ln\n"
        b"--X\nContent-Type: text/html\n\n<html><br></html>\n--X--",
        b"Content-Type: message/delivery-status\n\nStatus: Miete f\xc3\xbcr K\xc3\xb6ln",
        b"Content-Type: message/rfc822; name=shop.com\nContent-Transfer-Encoding: base64\n\n"
        + base64.b64encode(b"Subject: =?utf-8?q?Miete_f=C3=BCr_K=C3=B6ln?=\n\n"),
    ],
    ids=range(6),
)
def test_a_malformed_or_unusual_mail_loses_nothing(content):
    assert "Miete für Köln" in parsed("a.eml", content)


@pytest.mark.parametrize("name", ["a.eml", "Visit", "all.mbox"])
@pytest.mark.parametrize("line_end", [b"\r", b"\r\n", b" \n"])
def test_a_mail_is_the_same_with_any_line_ends(name, line_end):
    message = mail("Rent", "Miete", **{"sums.csv": b"May,640"})
    message["To"] = "ana@example.org"
    content = message.as_bytes()
    if name == "all.mbox":
        content = 2 * (b"From desk@example.org Mon Jan  4 09:00:00 2027\n" + content)
    saved = b"".join(
        line + (line_end if line else line_end.lstrip(b" ")) for line in content.splitlines()
    )
    assert "May,640" in (text := parsed(name, b"\xef\xbb\xbf" + saved))
    assert text.split() == parsed(name, content).split()


def test_a_mailbox_is_split_only_at_its_mails_and_outlasts_a_bad_one():
    start = b"From a@example.org Mon Jan  4 09:00:00 2027\nSubject: A\n\n"
    bodies = (b"Hello\n\nFrom Monday we open at 09:30 sharp\n", b"\0\1\2\n", b"Last\n")
    text = parsed("all.mbox", b"".join(start + body for body in bodies))
    for words in ("From Monday we open at 09:30", "[Not read: mail 2, because", "Last"):
        assert words in text


@on_one_database
def test_a_model_reads_what_is_inside_and_is_told_what_it_cannot(user, model):
    archive = made.zipped(
        {
            "costs.csv": "Zutat;Preis\nKäse;3 €\n".encode("cp1252"),
            "__MACOSX/._costs.csv": b"\0\5",
            "secret.txt": b"Hidden",
            "cut.pdf": made.pdf("Whole")[:40],
        }
    )
    attached = {"Bill": made.pdf("Pay for the gutters"), "more.zip": locked(archive, "secret.txt")}
    message = mail("Papers", "Here they are.", **attached, earlier=mail("Before", "It leaks."))
    (text,) = read_in_chat(user, model, {"papers.eml": message.as_bytes()}).values()
    for words in ("Here they are.", "[Page 1 of Bill]", "gutters", "Käse;3 €", "It leaks."):
        assert words in text
    assert "[Not read: in more.zip, secret.txt, because it has a password]" in text
    assert "[Not read: in more.zip, cut.pdf, because it is damaged" in text
    assert "MACOSX" not in text


@pytest.mark.parametrize("encoding", ["utf-8", "cp850"])
def test_names_in_an_archive_are_read_as_macos_and_windows_write_them(encoding):
    name = "Übersicht für März.txt".encode(encoding)
    archive = made.zipped({"x" * len(name): b"Text"}).replace(b"x" * len(name), name)
    assert "[File: Übersicht für März.txt]" in parsed("a.zip", archive)


def test_an_archive_that_unpacks_without_end_or_is_locked_is_refused():
    deep = b"The end"
    for _ in range(7):
        deep = made.zipped({"inner.zip": deep})
    with zipfile.ZipFile(huge := io.BytesIO(), "w") as archive:
        archive.writestr("zeros", b"")
        archive.filelist[0].file_size = 3 << 30
    many = made.zipped({f"{n}.txt": b"" for n in range(5001)})
    for content, cause in (
        (deep, "more than 5 deep"),
        (huge.getvalue(), "unpacks to more than 1 GiB"),
        (many, "more than 5,000 files"),
        (locked(made.zipped({"a.txt": b"A"}), "a.txt"), "it has a password"),
    ):
        with pytest.raises(Unreadable, match=cause):
            parsed("a.zip", content)
