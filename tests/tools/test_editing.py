import pytest

from freehold.errors import Invalid
from freehold.tools.content.editing import edited, in_style_of

CODE = "def f(x):\n    if x:\n        return 1\n    return 2\n"


@pytest.mark.parametrize(
    ("text", "old", "new", "result"),
    [
        ("a\r\nb\r\nc\nd\r\n", "a\nb", "1\n2\n3", "1\r\n2\r\n3\r\nc\nd\r\n"),
        ("a\r\nb\nc\r\n", "a\nb\nc", "x", "x\r\n"),
        ("a\r\nb\r\n", "\nb", "\nc", "a\r\nc\r\n"),
        ("a\nb\n", "a\r\nb", "1\r\n2", "1\n2\n"),
        (CODE, "if x:\n    return 1", "if x:\n    return 3", CODE.replace("1", "3")),
        (CODE, "if x:\nreturn 1", "if x:\nreturn 3", CODE.replace("1", "3")),
        ("a:\n  b: 1\n", "b: 1", "b: 1\nc: 2", "a:\n  b: 1\nc: 2\n"),
        (CODE, "return 2", "y = 2\n    return y", CODE.replace("return 2", "y = 2\n    return y")),
        ("if a:\n\tb()\n", "    b()", "    if c:\n        b()", "if a:\n\tif c:\n\t\tb()\n"),
        ("a\n  b  \nc\n", "b\n", "", "a\nc\n"),
        (CODE, "4\t    return 2", "4\t    return 5", CODE.replace("2", "5")),
    ],
)
def test_an_edit_forgives_line_ends_and_indentation(text, old, new, result):
    assert edited(text, old, new, "f") == result


def test_a_near_miss_shows_the_closest_passage():
    with pytest.raises(Invalid, match=r"closest passage, at line 2:\n    if x:\n        return 1$"):
        edited(CODE, "if y:\n  return 1", "", "f")


def test_a_passage_that_occurs_twice_is_named_by_its_lines():
    with pytest.raises(Invalid, match=r"occurs 2 times in f \(line 3, 4\)"):
        edited(CODE, "return", "yield", "f")


def test_writing_over_a_file_keeps_its_line_ends():
    assert in_style_of("a\r\n", "b\nc") == "b\r\nc\r\n"
    assert in_style_of("a", "b") == "b"
    assert in_style_of("a\n", "") == ""
