"""Filter what a tool returns before the ledger stores it and the model reads it."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any

from freehold.ledger.events import FilesChanged, Json
from freehold.tools.judging import JudgedCall
from freehold.tools.tool import Question, Result
from freehold.vault import Vault
from freehold.workspace.changes import WorkspaceSnapshot

#: A result may be this long, or longer if the model has room for more.
RESULT_CHARACTERS = 16_000
REDACTED = "[redacted]"

_MAX_LISTED = 50


@dataclass(frozen=True)
class ResultFilter:
    """Masks secrets, and applies the bounds of every ruling on the call."""

    vault: Vault
    judged: JudgedCall

    @property
    def seconds(self) -> float:
        return min([self.judged.spec.timeout_seconds, *self._bounds("seconds")])

    def text(self, text: str) -> str:
        text = self.vault.mask(text, self.judged.context.owner.id)
        return _redacted(text, [one for some in self._bounds("redactions") for one in some])

    def result(self, result: Result) -> Result:
        # Masked first, since a cut could leave half of a secret.
        text, images = self.text(result.text), result.images
        omissions = [self.text(what) for what in result.omissions]
        most = max(RESULT_CHARACTERS, self.judged.context.room * 4)
        half = min([most, *self._bounds("characters")]) // 2
        if (over := len(text) - 2 * half) > 0:
            text = f"{text[:half]}\n[{over} characters left out]\n{text[half + over :]}"
        if images and self._bounds("redactions"):
            text, images = f"{text}\n[Images cannot be redacted, so they are left out.]", ()
            if result.picture_name:
                omissions.append("the picture, which a rule keeps from the model")
        if len(self.judged.events) > 1:
            asked, ran = self.judged.events[0].arguments, self.judged.event.arguments
            changed = {n: ran.get(n) for n in asked | ran if asked.get(n) != ran.get(n)}
            text += f"\n[Policy changed the call: {json.dumps(changed, ensure_ascii=False)}]"
        name = self.text(result.picture_name)
        return replace(result, text=text, images=images, omissions=omissions, picture_name=name)

    def question(self, question: Question) -> Json:
        return {
            "question": self.text(question.text)[:RESULT_CHARACTERS],
            "form": question.form,
            "link": question.link,
            "resume": question.resume,
        }

    def changes_since(self, before: WorkspaceSnapshot) -> FilesChanged | None:
        """Return what the call did to the workspace, whichever tool it used."""
        if (found := before.changes()) is None:
            return FilesChanged(more=None)
        lists = found.created, found.changed, found.removed
        if not any(lists):
            return None
        created, changed, removed = (
            [self.text(path) for path in paths[:_MAX_LISTED]] for paths in lists
        )
        more = sum(len(paths[_MAX_LISTED:]) for paths in lists)
        return FilesChanged(created=created, changed=changed, removed=removed, more=more)

    def _bounds(self, name: str) -> list[Any]:
        return [bound for ruling in self.judged.rulings if (bound := getattr(ruling.bounds, name))]


def _redacted(text: str, patterns: list[str]) -> str:
    """Redact each match's first group if it has one, and otherwise the whole match.

    Every pattern sees the whole text, so that one rule cannot hide a match from another.
    """
    matches = (found for pattern in patterns for found in re.finditer(pattern, text))
    spans = (m.span(1 if m.re.groups and m[1] is not None else 0) for m in matches)
    pieces, done = list[str](), 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], REDACTED]
        done = max(done, end)
    return "".join([*pieces, text[done:]])
