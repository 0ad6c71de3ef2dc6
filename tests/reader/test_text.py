"""Text in the encodings that people save, and files whose names say nothing or mislead."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from freehold.reader.parsers.kinds import kind_of
from freehold.reader.reader import Encoding, decode
from tests.support import documents as made
from tests.support.installation import eventually, on_one_database
from tests.support.model import call, calls, shell, use
from tests.support.reading import read_in_chat

SAVED = [
    ("cp1252", "1 ½ cups of flour\n¼ tsp of salt\n"),
    ("cp1252", "item,price\nTea,£2.50\nMilk,£1.10\n"),
    ("cp1252", "Name;Betrag\r\nMüller;12,50 €\r\n"),
    ("cp1252", "a,b\n" + "1,plain\n" * 60_000 + "2,Søren\n"),
    ("cp1250", "Imię;Miasto\nŁukasz;Łódź\n"),
    ("iso8859-2", "Zażółć gęślą jaźń, proszę się śpieszyć\n"),
    ("mac-roman", "Name,Ort\rMüller,Köln\rSchäfer,Düsseldorf\r"),
    ("cp1251", "Имя;Сумма\nИван;12\n"),
    ("cp1254", "Şube;Ödeme\nİstanbul;yaptı\n"),
    ("shift_jis", "名前,金額\n田中,1200\n"),
    ("gbk", "姓名,金额\n张三,100\n"),
    ("utf-16", "Name\tOrt\r\nMüller\tKöln\r\n"),
    ("utf-16-le", "name,city\nMüller,Köln\n"),
    ("utf-8-sig", "a,é"),
    ("utf-8", "\x1b[31mfailed\x1b[0m é"),
    ("utf-8", '<meta charset="iso-8859-1">é'),
    ("ascii", "1+AGE- ~{ab~}"),
    ("ascii", ""),
]


@pytest.mark.parametrize(("encoding", "text"), SAVED, ids=range(len(SAVED)))
def test_text_is_the_same_however_it_was_saved(encoding, text):
    assert decode(text.encode(encoding))[0] == text


@pytest.mark.parametrize(("encoding", "text"), SAVED, ids=range(len(SAVED)))
def test_text_in_one_encoding_is_not_called_garbled(encoding, text):
    assert not Encoding.of(text.encode(encoding)).omissions


@on_one_database
def test_the_person_is_told_of_mixed_encodings_by_a_read_and_by_a_specialist(user, model):
    mixed = "Name;Ort\nMüller;Köln\n".encode("cp1252") + "Jörg;Gießen\n".encode()
    files = {"list.txt": mixed, "long.csv": mixed + b"Ann;12\n" * 9000, "fine.txt": b"Ann"}
    files["box.zip"] = made.zipped({"old.txt": mixed})
    ids = {name: user.upload(name, content)["id"] for name, content in files.items()}
    paths = [f"files/{id[-6:]}/{name}" for name, id in ids.items()]
    specialist = model.script(json.dumps({"summary": "Names.", "points": []}))
    what = "some accented letters and signs, because the file seems to mix two encodings"
    for step in (
        calls(*(call("read_file", path=path) for path in paths)),
        use("consult", specialist="summariser", job=specialist.text, files=paths),
    ):
        script = model.script(step, "Done.")
        run_id = user.say(script, files=[*ids.values()])
        eventually(lambda run_id=run_id: user.run(run_id)["state"] == "done")
        assert user.run(run_id)["messages"][-1]["not_read"] == [
            f"Not read in list.txt: {what}",
            f"Not read in long.csv: {what}",
            f"Not read in box.zip: in old.txt, {what}",
        ]
        assert "".join(script.results).count(what) == 3


def test_a_text_that_ends_in_half_a_character_is_read():
    assert decode("Grüße aus Köln, schön €".encode()[:-1])[0] == "Grüße aus Köln, schön \ufffd"


@given(st.text(st.characters(exclude_categories=["Cs", "Cc"], exclude_characters="\ufeff")))
def test_utf8_is_never_taken_for_something_else(text):
    assert decode(text.encode())[0] == text


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("Agents paper", made.pdf("A"), "pdf"),
        ("Report v1.2", made.pptx("A"), "pptx"),
        ("costs.docx", made.xlsx("A"), "xlsx"),
        ("costs.zip", made.xlsx("A"), "xlsx"),
        ("statement.xls", b"<html><table><tr><td>1", "html"),
        ("statement.xls", b"Day\tAmount\n1\t2\n", "csv"),
        ("Visit", b"From: a@example.org\r\nTo: b@example.org\r\nSubject: Hi\r\n\r\nHello", "eml"),
        ("letter.doc", b"{\\rtf1 Hello}", "rtf"),
        ("cars", b"BMW and ID3 are no pictures or songs", "txt"),
        ("mail.html.j2", b"<html>", "j2"),
        ("template.js", b"<html>", "js"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_content_decides_the_kind(name, content, kind):
    assert kind_of(name, content) == kind


@on_one_database
def test_a_model_reads_any_encoding_and_any_name(user, model):
    table = "Zutat;Menge\nMöhren;1½ kg\nKäse;200 g\n"
    files = {f"{encoding}.csv": table.encode(encoding) for encoding in ("cp1252", "utf-16")}
    files |= {"page.html": "<p>Add ½ cup</p>".encode("cp1252"), "Paper": made.pdf("On agents")}
    results = read_in_chat(user, model, files | {"program": bytes(range(256))})
    assert results["cp1252.csv"] == results["utf-16.csv"] == table
    assert "<p>Add ½ cup</p>" in results["page.html"]
    assert "On agents" in results["Paper"]
    assert "neither text nor" in results["program"]


@on_one_database
def test_an_edit_keeps_the_encoding_if_the_new_text_fits_in_it(freehold, model, user):
    script = model.script(
        shell(r"printf 'Le caf\xe9 est ferm\xe9\r\n' | tee a b > c.csv"),
        calls(
            call("edit_file", path="a", old="fermé", new="à côté"),
            call("edit_file", path="b", old="fermé", new="東"),
            call("write_file", path="c.csv", content="thé\n"),
        ),
        "Done.",
    )
    workspace = freehold.workspace(user.ask(script))
    assert [(workspace / name).read_bytes() for name in ("a", "b", "c.csv")] == [
        "Le café est à côté\r\n".encode("cp1252"),
        "Le café est 東\r\n".encode(),
        "thé\r\n".encode("utf-8-sig"),
    ]
