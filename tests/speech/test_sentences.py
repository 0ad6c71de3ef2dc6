import pytest

from freehold.media.speech.plain import plain_speech
from freehold.media.speech.sentences import MAX_PIECE, SentenceSplitter, pieces

ANSWER = """# The plan 🎉

Dr. Lee paid **$5. Then $10**, e.g. for [tea. And cake](https://example.org/a.b) [1]. -3 is cold!
Steps:
1. Run `ls`
2. See https://example.org/x.

```sh
echo "Never. Say this."
```

$$
\\sum_i x_i. Y
$$

| Room | Heat |
|---|---|
| Hall<br>way | $n$ or \\(x^2\\) |

- [x] 好的。再见。
![A chart. Of things](chart.png)"""
SPOKEN = (
    "The plan. Dr. Lee paid $5. Then $10, e.g. for tea. And cake. -3 is cold! Steps: Run ls."
    " See a link. a formula. Room. Heat. Hall way. n or a formula. 好的。再见。"
)


def test_code_and_markup_are_left_out():
    assert plain_speech(ANSWER) == SPOKEN


@pytest.mark.parametrize("step", [1, 2, 7, 50])
def test_a_growing_answer_is_read_once_wherever_it_is_cut(step):
    reader, said = SentenceSplitter(), []
    for end in range(0, len(ANSWER), step):
        said += reader.more(ANSWER[:end], whole=False)
    assert said[0] == "The plan."
    said += reader.more(ANSWER, whole=True)
    assert [*filter(str.isalnum, "".join(said))] == [*filter(str.isalnum, SPOKEN)]
    assert "-3 is cold!" in said
    assert not {*"*`#|"} & {*"".join(said)}


@pytest.mark.parametrize(
    "text", ["word " * 5000, "x" * 5000, "字" * 5000, "One, two. " * 5000], ids=range(4)
)
def test_any_length_is_split_and_nothing_is_lost(text):
    parts = list(pieces(text))
    assert max(map(len, parts)) <= MAX_PIECE
    assert "".join(parts).replace(" ", "") == text.replace(" ", "")


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("<details>\n<summary>Why?</summary>\nBecause.\n</details>", "Why? Because."),
        ("<pre>\nls\n</pre>", ""),
        ("It is rated $$ and opens at nine.", "It is rated $$ and opens at nine."),
        ("2*3*4 is not 2**10.", "2 \u00d7 3 \u00d7 4 is not 2 ^ 10."),
    ],
)
def test_words_and_numbers_are_not_taken_for_markup(written, spoken):
    assert plain_speech(written) == spoken
