"""The short guidance that a small model is given at the one step that needs it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from freehold.labels import Labels
from freehold.ledger.events import Dialect, MessageSorted, NoteAdded
from freehold.models import tokens
from freehold.search.terms import query_terms, terms_of
from freehold.tools.builtin.stores import Search
from freehold.tools.calls import Finished
from freehold.tools.finding import CALL_TOOL
from freehold.tools.tool import Spec
from freehold.tools.toolbox import RunTools, simplified
from freehold.worker.guidance import cues
from freehold.worker.guidance.goals import NEEDS, Goal, goals_of, next_goal
from freehold.worker.guidance.kinds import CHANGING, Kind

_DESCRIPTION_TOKENS, _REQUEST_TOKENS = 40, 60
_CANNOT = "You have no tool for this. Tell the user plainly that you cannot do it."
NO_TARGET = "What the user named is not among these. Tell them that you cannot do it, and why."
_CANNOT_ALL = "You have no tool for the rest. Say what you did, and what you cannot do."
_OFFLINE = "You cannot look this up. If it needs news of today, say that you cannot know it."
_UNKNOWN = "If this needs a fact about the user that is not given above, say that you do not know."
_NOT_FOUND = "Answer just that. If it is not given above, say that you do not know."
_FAILED = "That did not work. Tell the user plainly that it is not done, and why."
_UNCHANGED = "No file was changed. Make the change that was asked for."


@dataclass(frozen=True)
class Notes:
    tools: RunTools
    dialect: Dialect
    #: The part of the message that this step is about.
    message: str
    #: The tools from outside the fixed prompt that were picked for the message, by name.
    picked: Mapping[str, Spec]
    has_memories: bool
    #: A tool that was picked for the message has turned out to be of no use for it.
    picked_tool_was_useless: bool

    def for_step(
        self, sorted_as: MessageSorted, calls: Sequence[Finished], *, will_search: bool
    ) -> NoteAdded | None:
        if not sorted_as.kinds:
            is_first_step = all(call.planned for call in calls)
            return self._offer([*self.picked.values()]) if self.picked and is_first_step else None
        goals = goals_of(sorted_as, calls)
        goal = next_goal(goals)
        if goal and not goal.calls and (spec := self.picked.get(goal.tools[0])):
            # After a long result, a small model has forgotten what it was asked.
            return self._offer([spec], self._request() if calls else "")
        if goal:
            note = self._for_goal(goal)
        elif will_search:
            note = ""
        else:
            note = self.before_answer(sorted_as, goals, calls)
            # What tools and notes say is in English, and a small model would go on in that.
            if (note or calls) and not cues.is_english(self.message):
                note = note if self._request() in note else f"{note} {self._request()}".strip()
                note += " Answer in the language of the request."
        return NoteAdded(note=note) if note else None

    def _for_goal(self, goal: Goal) -> str:
        if goal.calls:
            return f"{_UNCHANGED} {self._request()}" if goal.calls[-1].status == "ok" else ""
        if not self.dialect.grammar:
            return f"Use {NEEDS.get(goal.kind)} for this."
        return ""

    def before_answer(
        self, sorted_as: MessageSorted, goals: list[Goal], calls: Sequence[Finished]
    ) -> str:
        if not all(goal.is_met for goal in goals):
            return _FAILED
        kinds = {*sorted_as.kinds}
        if Kind.ACTION in kinds and (self.picked_tool_was_useless or not self.picked):
            return _CANNOT_ALL if goals else _CANNOT
        if calls:
            if self._found_little(kinds, calls):
                return f"{self._request()} {_NOT_FOUND}"
            # Having made its calls, a small model forgets that it was also asked something.
            is_mixed = goals and not kinds <= CHANGING and len(kinds) > 1
            return f"Now answer this too. {self._request()}" if is_mixed else ""
        if Kind.STATUS in kinds or Kind.PERSONAL in kinds:
            return "" if self.has_memories else _UNKNOWN
        return _OFFLINE if Kind.WEB in kinds else ""

    def _found_little(self, kinds: set[str], calls: Sequence[Finished]) -> bool:
        """Return whether a search found under half of the question's words."""
        if Kind.PERSONAL not in kinds or any(call.tool != Search.name for call in calls):
            return False
        asked = {*query_terms(self.message[:2000])}
        found = {term for call in calls for term in terms_of(call.text)}
        return len(asked & found) <= len(asked) / 2

    def _request(self) -> str:
        return f'The request: "{tokens.ends(self.message, _REQUEST_TOKENS)}"'

    def _offer(self, specs: list[Spec], more: str = "") -> NoteAdded:
        """Describe tools that the fixed prompt lacks. A server's own words are untrusted."""
        listed = "\n".join(signature(spec) for spec in specs)
        through = "" if self.dialect.prompted else f", through {CALL_TOOL}"
        labels = Labels()
        for spec in specs:
            labels |= self.tools.labels_of_search(spec.server) if spec.server else Labels()
        return NoteAdded(note=f"You can call{through}: {listed} {more}".strip(), labels=labels)


def signature(spec: Spec) -> str:
    """Describe a tool in one line, which a slow model reads far sooner than the schema."""
    function = (spec.declaration if spec.server else simplified(spec))["function"]
    schema, parameters = function["parameters"], []
    for name, field in schema["properties"].items():
        kind = " | ".join(map(json.dumps, field.get("enum", []))) or field.get("type", "any")
        if kind in ("object", "array"):
            kind = json.dumps(field, ensure_ascii=False)
        elif about := field.get("description"):
            kind += f" ({tokens.head(about, _DESCRIPTION_TOKENS)})"
        parameters.append(f"{name}{'' if name in schema['required'] else '?'}: {kind}")
    about = tokens.head(function["description"], 3 * _DESCRIPTION_TOKENS)
    return f"{spec.alias}({', '.join(parameters)}) {about}"
