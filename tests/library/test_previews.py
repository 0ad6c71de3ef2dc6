"""A file's text for a preview, from the library and from a workspace."""

import numpy as np
import pytest

from tests.support import documents as made
from tests.support.installation import error_of
from tests.support.serving import Serving
from tests.support.sound import RATE, SpeechServer, wav

pytestmark = pytest.mark.xdist_group("previews")


@pytest.fixture(scope="module")
def ears():
    return SpeechServer()


@pytest.fixture(scope="module")
def site(install_for_module, keep, ears):
    url = keep(Serving(ears.app)).url
    return install_for_module(
        f'[speech.transcription]\nmodel = "ears"\nurl = "{url}/v1"\n'
        'location = "cloud"\ndata_class = "private"\n'
    ).start()


@pytest.fixture
def person(site):
    return site.user()


def vowels():
    """A second of gliding vowels. A plain tone would be turned away as having no speech."""
    time = np.arange(RATE) / RATE
    pitch = 110 * (1 + 0.2 * np.sin(4 * np.pi * time))
    phase = 2 * np.pi * np.cumsum(pitch) / RATE
    low, high = 500 + 200 * np.sin(6 * np.pi * time), 1500 + 400 * np.cos(6 * np.pi * time)
    voice = sum(
        np.sin(n * phase) * weight / (1 + ((n * pitch - formant) / 100) ** 2)
        for n in range(1, 30)
        for formant, weight in ((low, 1), (high, 0.5))
    )
    return 6000 * voice * np.abs(np.sin(3 * np.pi * time))


def text_path(person, name, content, **fields):
    return f"/api/files/{person.upload(name, content, **fields)['id']}/text"


def parts(person, path, offset=0):
    while offset is not None:
        yield (part := person.read(path, offset=offset))
        offset = part["next_offset"]


def test_a_document_is_read_with_its_pages_and_with_what_was_left_out(person):
    paper = person.read(text_path(person, "Agents paper", made.pdf("Agents plan ahead")))
    assert paper["text"].startswith("[Page 1]\n")
    assert "Agents plan ahead" in paper["text"]
    assert (paper["pages"], paper["next_offset"], paper["omissions"]) == (1, None, [])

    files = {"a.eml": made.mail("The plumber comes"), "cut.pdf": b"%PDF-1.4\n"}
    archive = person.read(text_path(person, "Post", made.zipped(files)))
    assert "The plumber comes" in archive["text"]
    assert [what.partition(",")[0] for what in archive["omissions"]] == ["cut.pdf"]


def test_text_is_decoded_and_says_how_it_is_to_be_shown(person):
    words = "Straße;Gebühr\nMühlweg;12,50 €\nKönigsallee;3½\n"
    for name, encoding, shown in [
        ("a.csv", "cp1252", ("csv", ";")),
        ("a.md", "utf-16", ("markdown", None)),
        ("a.py", "utf-8-sig", ("plain", None)),
        ("a.html", "utf-8", ("plain", None)),
    ]:
        part = person.read(text_path(person, name, words.replace("\n", "\r\n").encode(encoding)))
        assert (part["text"], part["format"], part["delimiter"]) == (words, *shown)
    assert person.read(text_path(person, "empty.pdf", b""))["text"] == ""


def test_the_parts_of_a_long_file_add_up_to_it(person):
    words = "".join(f"Zeile {n} für 請求書\n" for n in range(5000)) + "語" * 50_000 + "\nEnde\n"
    plain = [*parts(person, text_path(person, "long.txt", words.encode()))]
    assert len(plain) > 3
    assert "".join(part["text"] for part in plain) == words
    packed = text_path(person, "long.zip", made.zipped({"long.txt": words}))
    assert words in "".join(part["text"] for part in parts(person, packed))
    assert [part["text"] for part in parts(person, packed, 1 << 40)] == [""]


def test_a_text_too_large_to_read_whole_is_still_shown_from_its_start_to_its_end(person):
    line = "Grüße 😀 aus Köln\n"
    content = (line * 600_000).encode("utf-16")
    path = text_path(person, "huge.log", content)
    reading = parts(person, path)
    start = "".join(next(reading)["text"] for _ in range(3))
    assert len(start) > 50_000
    assert (line * 10_000).startswith(start)
    last = len(content) - len(line.encode("utf-16-le"))
    assert [part["text"] for part in parts(person, path, last)] == [line]


def test_a_file_that_cannot_be_read_says_why(person):
    locked = bytearray(made.zipped({"a.txt": "a"}))
    locked[locked.index(b"PK\1\2") + 8] |= 1
    assert "password" in error_of(person.get(text_path(person, "a.zip", bytes(locked))), 400)
    assert "neither text" in error_of(person.get(text_path(person, "a.bin", bytes(9))), 400)


def test_a_recording_is_transcribed_only_when_asked_and_within_its_class(site, person, ears):
    sound = wav(vowels())
    alone = text_path(person, "Memo", sound)
    packed = text_path(person, "a.zip", made.zipped({"memo.wav": sound}))
    for path in (alone, packed):
        part = person.read(path)
        assert (part["can_transcribe"], len(part["omissions"])) == (True, 1)
    closed = text_path(person, "Memo", wav(vowels() / 2), data_class="local-only")
    assert "local-only" in error_of(person.get(closed, params={"transcribe": True}), 400)
    narrow = site.client(person.act("/api/keys", name="Files", scopes=["library"])["key"])
    assert "scope" in error_of(narrow.get(alone, params={"transcribe": True}), 403)
    assert ears.heard == []
    for path in (alone, packed):
        part = person.read(path, transcribe=True)
        assert "Heard by the server." in part["text"]
        assert (part["can_transcribe"], part["omissions"]) == (False, [])


def test_a_working_copy_is_read_by_its_content_and_no_link_leads_out(site, person, model):
    first = person.upload("a.txt", b"a")["id"]
    run = person.ask(model.script("Seen."), files=[first])
    (site.workspace(run) / "minutes").write_bytes(made.docx("Nobody opposed"))
    (site.workspace(run) / "out").symlink_to(site.home / "freehold.toml")
    path = f"/api/chats/{run['chat_id']}/workspace/text"
    assert "Nobody opposed" in person.read(path, path="minutes")["text"]
    for inner, cause in {"out": "outside", "files": "a folder", "gone": "No such file"}.items():
        assert cause in error_of(person.get(path, params={"path": inner}), 400)
