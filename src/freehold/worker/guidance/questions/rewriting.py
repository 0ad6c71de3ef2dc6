"""Have a small model edit a short file by writing it out again.

Amid a chat, with tools in view, it copies the file unchanged. Shown only the file, the request and
two examples, and made to say first what must change, it mostly gets the edit right.
"""

from collections.abc import Mapping
from pathlib import PurePosixPath

from freehold.ledger.events import Json
from freehold.models import tokens
from freehold.models.apis import grammar
from freehold.models.apis.text_calls import FILE_HEADING, file_in
from freehold.worker.guidance.questions.question import ModelQuestion

_MAX_TOKENS, _EARLIER_TOKENS = 1024, 200
_TASK = (
    "You edit files. Say what must change, and then give the whole new file. "
    "Change only what is asked for, keep all other names and text exactly, and add no comments."
)
# Each example is a file's name and text, the request, what must change, and the new text.
_EXAMPLES = [
    (
        "guests.txt",
        "Anna\nTom\nLee\nMaria\n",
        "Tom can't come, but Mum can",
        "Delete the line Tom, and add the line Mum.",
        "Anna\nLee\nMaria\nMum\n",
    ),
    (
        "area.js",
        "// Sizes in metres\nfunction area(w, h) {\n  return w + h;\n}\n",
        "the result is too small, please mend it",
        "It adds the sides. Change `w + h` to `w * h`.",
        "// Sizes in metres\nfunction area(w, h) {\n  return w * h;\n}\n",
    ),
    (
        "days.py",
        'def until(day):\n    days = input("Days: ")\n    return day - days\n',
        "It stops with an error. Can you repair it?",
        "`days` is a string. Change `day - days` to `day - int(days)`.",
        'def until(day):\n    days = input("Days: ")\n    return day - int(days)\n',
    ),
]


def rewriting_question(
    message: str, files: Mapping[str, str], last_answer: str = ""
) -> ModelQuestion:
    """Ask for an edit. `files` has the text of each file that the message may mean, by its path."""
    examples = tuple(
        (f"{_shown(name, old)}\n\n{request}", f"{change}\n{_shown(name, new)}")
        for name, old, request, change, new in _EXAMPLES
    )
    parts = [_shown(name, files[path]) for name, path in _by_name(files).items()]
    if last_answer:
        parts.append(f"(You last said: {tokens.head(last_answer, _EARLIER_TOKENS)})")
    case, rules = "\n\n".join([*parts, message]), grammar.remark_and_file([*_by_name(files)])
    return ModelQuestion(_TASK, examples, case, rules, _MAX_TOKENS)


def rewritten(answer: str, files: Mapping[str, str]) -> Json | None:
    """Return the arguments of `write_file`, unless the answer was cut off."""
    written, paths = file_in(answer), _by_name(files)
    if written is None or written[0] not in paths:
        return None
    return {"path": paths[written[0]], "content": written[1]}


def _by_name(files: Mapping[str, str]) -> dict[str, str]:
    """Return each path by its file's name. Of two files with one name, the later is meant."""
    return {PurePosixPath(path).name: path for path in files}


def _shown(name: str, text: str) -> str:
    lines = text.removesuffix("\n")
    return f"{FILE_HEADING}{name}\n```\n{lines}\n```"
