import pandas as pd
import pytest

from freehold.models import tokens
from freehold.reader.table_files import from_csv
from freehold.reader.table_loader import loader
from freehold.tools.content.tables import outline

#: Each has a cost of 1250.5 on 23 January 2030, and one of -3 on 2 February.
SAME_TABLE = {
    "plain": "day,cost\n2030-01-23,1250.5\n2030-02-02,-3\n",
    "German": "\ufeffday;cost\r\n23.01.2030;1.250,50\r\n02.02.2030;-3,00\r\n",
    "French": "day;cost\n23/01/2030;1\u202f250,5\n02/02/2030;-3\n",
    "American": 'day,cost\n1/23/2030,"$1,250.50"\n2/2/2030,($3.00)\n',
    "bank": "day\tcost\n23 Jan 2030\t1250,50 EUR\n2 Feb 2030\t3,00-\n",
    "titled": "Costs,\n\nday,cost\n2030-01-23,1250.5\n,\n2030-02-02,-3\n\nTotal,1247.5\n",
    "spaced": "day , cost\n2030-01-23, 1250.5\n2030-02-02, -3\n",
    "ragged": "day,cost\n2030-01-23,1250.5,\n2030-02-02,-3,\n",
    "declared": "sep=;\r\nday;cost\r\n2030-01-23;1250,5\r\n2030-02-02;-3\r\n;\r\n;\r\n",
    "units": "day,cost\n,(EUR)\n2030-01-23,1250.5\n2030-02-02,-3\n",
    "Japanese": "day,cost\n２０３０年１月２３日,１２５０．５\n2030年2月2日,－３\n",
}


def loaded(folder, text, encoding="utf-8"):
    (file := folder / "t.csv").write_bytes(text.encode(encoding))
    names = {"pd": pd}
    exec(loader(str(file), from_csv(file.read_bytes()).tables[0]), names)
    return names["df"]


@pytest.mark.parametrize("kind", SAME_TABLE)
def test_the_loader_reads_a_table_however_it_was_saved(tmp_path, kind):
    table = loaded(tmp_path, SAME_TABLE[kind])
    assert list(table["cost"]) == [1250.5, -3]
    assert list(table["day"].dt.strftime("%F")) == ["2030-01-23", "2030-02-02"]


def test_codes_stay_text_and_a_first_row_of_data_is_not_lost(tmp_path):
    table = loaded(tmp_path, "01067, Ann ,4\n10115,Bo,5\n")
    assert table.to_numpy().tolist() == [["01067", "Ann", 4], ["10115", "Bo", 5]]


def test_one_column_of_decimal_commas_is_not_split(tmp_path):
    assert list(loaded(tmp_path, "cost\n1,5\n2,25\n3,5\n")["cost"]) == [1.5, 2.25, 3.5]


def test_what_is_unclear_is_said_and_not_guessed():
    text = "day,size,cost\n01/02/2030,1.250,1\n03/04/2030,2.500,2\n03/04/2030,3,about 3\n,4,4\n"
    shown = outline("t.csv", from_csv(text.encode()), 500)
    assert "day or month may be first" in shown
    assert "parse_dates" not in shown
    assert '1.250 is read with "." as decimal mark' in shown
    assert 'it has "about 3" among its numbers' in shown


def test_a_long_table_gives_its_shape_and_the_rows_that_match():
    rows = "".join(f"item{n};{'food' if n % 2 else 'rent'};{n},5\n" for n in range(900))
    shown = outline(
        "t.csv", from_csv(f"item;kind;cost\n{rows}".encode()), 500, "What did item700 cost?"
    )
    assert shown.splitlines() == [
        "A table of 900 rows. Columns:",
        *("- item (text)", "- kind (text): rent, food", "- cost (number)"),
        'In python: df = pd.read_csv("t.csv", sep=";", decimal=",")',
        *("item;kind;cost", "item0;rent;0,5", "item1;food;1,5", "item2;rent;2,5"),
        "item700;rent;700,5",
        "[896 more rows are not shown. Use python on all of them.]",
    ]
    assert tokens.estimate(shown) < 500


@pytest.mark.parametrize(
    ("encoding", "shop"),
    [("cp1252", "Bäckerei Müller ½"), ("utf-16", "Café"), ("cp932", "東京の小さなパン屋さん")],
)
def test_the_loader_names_the_encoding(tmp_path, encoding, shop):
    table = loaded(tmp_path, f"shop;cost\r\n{shop};1,5\r\n{shop};2\r\n", encoding)
    assert table.to_dict("list") == {"shop": [shop, shop], "cost": [1.5, 2]}


def test_a_word_is_a_blank_only_among_numbers(tmp_path):
    table = loaded(tmp_path, "country,note,fee\nNA,-,2\nPT,None,NA\nN/A,ok,-\n,ok,3\n")
    assert list(table["country"].fillna("")) == ["NA", "PT", "N/A", ""]
    assert list(table["note"]) == ["-", "None", "ok", "ok"]
    assert table["fee"].sum() == 5


def test_what_first_appears_far_down_is_heeded(tmp_path):
    rows = [f"{10_000 + n},PT,{n}" for n in range(30_000)]
    rows[21_007] = '01067,NA,"21,007"'
    text = "\n".join(["postcode,country,fee", *rows, "", "Total,,1"])
    table = loaded(tmp_path, text)
    assert list(table.iloc[21_007]) == ["01067", "NA", 21_007]
    assert table["fee"].sum() == sum(range(30_000))
    assert outline("t.csv", from_csv(text.encode()), 500).startswith("A table of 30000 rows.")


def test_a_text_file_is_a_table_only_if_it_plainly_is_one():
    table = "item\tcost\n" + "".join(f"item{n}\t{n}\n" for n in range(6))
    letter = "Dear Ann, hello\n" + "Well, it rained\n" * 6
    assert from_csv(table.encode("utf-16"), may_be_prose=True).tables
    assert not from_csv(letter.encode(), may_be_prose=True).tables
