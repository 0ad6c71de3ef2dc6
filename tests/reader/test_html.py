"""Saved pages, the bodies of mail, and books."""

import pytest

from freehold.reader.parsers.html import parts_of
from freehold.reader.parsers.parts import Unreadable
from tests.support.documents import zipped
from tests.support.reading import parsed


def read(html):
    return "".join(parts_of(html)).strip()


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Stir in ½ cup of crème fraîche – £2"),
        ("utf-16", "Grüße aus Köln"),
        ("shift_jis", "明日の会議は十時からです"),
    ],
)
def test_a_page_is_the_same_in_any_encoding(encoding, text):
    page = f'<html><head><meta charset="{encoding}"></head><body><p>{text}</p></body></html>'
    assert parsed("a.html", page.encode(encoding)) == f"{text}\n\n"
    assert parsed("a.html", page.encode()) == f"{text}\n\n"


def test_a_mail_laid_out_in_tables_reads_as_text_and_its_order_stays_a_table():
    order = "<table><tr><td>Kettle</td><td>39.00</td></tr><tr><td>Post</td><td>4.90</td></table>"
    total = '<table role="presentation"><tr><td>Total</td><td></td><td>43.90</td></tr></table>'
    mail = (
        '<table><tr><td><img src="https://example.org/t.gif"></td><td><table>'
        "<tr><td><h1>Thank you</h1><p>It ships today.</p></td></tr>"
        f"<tr><td>{order}{total}</td></tr>"
        "</table></td></tr></table></body></html>Sent from the shop"
    )
    assert read(mail).split("\n\n") == [
        *("# Thank you", "It ships today."),
        "| Kettle | 39.00 |\n| --- | --- |\n| Post | 4.90 |",
        *("Total 43.90", "Sent from the shop"),
    ]


@pytest.mark.parametrize(
    ("html", "wanted"),
    [
        ("<div>One</div><div>Two<br>Three</div><script>x()</script>", "One\n\nTwo\nThree"),
        ("<b>Tot</b>al <b>due </b>10<sup>3</sup> <s>9</s>", "Total **due** 10³ ~~9~~"),
        ("<ol start=3 type=a><li>x</li><ul><li>y</ul><li value=9>z</ol>", "c. x\n   - y\ni. z"),
        (
            '<a href="https://example.org">Shop</a> <img alt="A cat">',
            "[Shop](https://example.org) [Picture: A cat]",
        ),
        ('<p style="display:none">Preview</p>', "[Hidden text: Preview]"),
        (
            "<input type=checkbox checked>Tea <input value=Ana><input type=password value=x>",
            "☒ Tea Ana",
        ),
        ("<select><option>S<option selected>M</select>", "M"),
        ("<pre>a\n  b</pre>", "```\na\n  b\n```"),
        ("<math><mfrac><mi>s</mi><mi>t</mi></mfrac></math>", r"$\frac{s}{t}$"),
        (
            "<table><caption>Rota</caption>"
            "<form><tr><th rowspan=2>Ana<td>Mon<tr><td>Tue</form></table>",
            "Rota\n\n| Ana | Mon |\n| --- | --- |\n| Ana | Tue |",
        ),
        ("<font>" * 600 + "Deep", "Deep"),
        ("", ""),
    ],
    ids=range(12),
)
def test_a_page_gives_what_it_shows(html, wanted):
    assert read(html) == wanted


def book(more):
    items = "".join(f'<item id="{n}" href="part%20{n}.xhtml"/>' for n in "abc")
    spine = "".join(f'<itemref idref="{n}"/>' for n in "bac")
    files = {
        "META-INF/container.xml": '<container><rootfile full-path="text/book.opf"/></container>',
        "text/book.opf": f"<package><title>Bees</title>{items}{spine}</package>",
        "text/part a.xhtml": "<html><head><title/></head><body><p>Summer</p></body></html>",
        "text/part b.xhtml": '<?xml version="1.0"?><h1><a href="part%20a.xhtml">Spring</a></h1>',
    }
    return zipped(files | more)


def test_a_book_is_read_in_its_order_and_a_missing_part_is_named():
    text = parsed("a.epub", book({}))
    assert text.startswith("Title: Bees\n\n# Spring\n\nSummer\n")
    assert "[Not read: part 3 of the book, because it is missing from the file]" in text


def test_only_encrypted_chapters_make_a_book_unreadable():
    def encrypted(path):
        return book({"META-INF/encryption.xml": f'<e><CipherReference URI="{path}"/></e>'})

    assert "Summer" in parsed("a.epub", encrypted("text/font.otf"))
    with pytest.raises(Unreadable, match="DRM"):
        parsed("a.epub", encrypted("text/part%20a.xhtml"))


@pytest.mark.parametrize(
    "head", ["<title>Gas</title>", "<head><title>Gas</title><style>p{}</style>"]
)
def test_a_page_without_a_body_tag_is_read_whole(head):
    page = f"{head}<header>Bank</header><main><h1>Bill</h1><p>Pay 40</p></main>Thanks"
    assert read(page) == "Title: Gas\n\nBank\n\n# Bill\n\nPay 40\n\nThanks"


@pytest.mark.parametrize(
    ("opening", "wanted"),
    [
        ('<div style="display: flex">', "Qty 2 15.00"),
        ('<div class="d-flex">', "Qty 2 15.00"),
        ("<style>@media print{.a,.line{display:grid}}</style><div class=line>", "Qty 2 15.00"),
        ("<div class=unknown>", "Qty2 15.00"),
        ("<div class=MsoNormal>", "Qty215.00"),
        ("<div>", "Qty215.00"),
    ],
)
def test_spans_that_their_style_sets_apart_do_not_fuse(opening, wanted):
    assert read(f"{opening}Qty<span>2</span><span>15.00</span></div>") == wanted


@pytest.mark.parametrize("head", ["<thead><th>Out<th>In</thead>", "<th>Out</th><th>In</th>"])
def test_cells_without_a_row_are_a_row(head):
    table = f"<table>{head}<tr><td><td>5</tr><tfoot><td>7<td>5</table>"
    assert read(table) == "| Out | In |\n| --- | --- |\n|  | 5 |\n| 7 | 5 |"


@pytest.mark.parametrize(
    ("html", "wanted"),
    [
        ("<div class=flex><span>Tea</span><span>£12</span><span>.50</span></div>", "Tea £12.50"),
        ("<p class=p1><span class=s1>Pay 1</span><span class=s2>25</span></p>", "Pay 125"),
        ("<pre><b><span class=a>1</span><span class=b>2</span></b></pre>", "```\n12\n```"),
        ("<p class=flex>H<sub>2</sub>O</p>", "H2O"),
    ],
)
def test_a_number_in_several_elements_stays_whole(html, wanted):
    assert read(html) == wanted
