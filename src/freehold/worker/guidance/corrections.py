"""Send a reply back to the model when it cannot stand as the answer. Each reason counts once."""

import re

from freehold.context.prompt import Prompt
from freehold.ledger import events as e
from freehold.models.apis.text_calls import has_markup
from freehold.runs.state import RunState
from freehold.tools.builtin.python import Python
from freehold.tools.calls import Finished
from freehold.worker.guidance import claims, cues
from freehold.worker.guidance.goals import goals_of
from freehold.worker.guidance.kinds import CHANGING

_NOTES: dict[e.Correction, str] = {
    "empty": "Your reply was empty. Go on with the request, or answer the user.",
    "markup": "That was neither a valid call nor an answer. Make the call, or answer in words.",
    "unfinished": "The request is not done yet. Do the rest now, or say what you cannot do.",
    "gave up": "Your call failed. Read the error and try another way, or say that you cannot.",
    "false claim": (
        "No tool was called for that, so it did not happen. "
        "Call the tool now, or tell the user plainly that you have not done it."
    ),
}
_UNREAD = "You have not read that file. Read it now, or tell the user that you have not."
_REPEATED = "You have made that same call before, with the same result. Use it, or try another way."
#: Freehold's own answers, for a model that makes the same mistake after its correction.
_LAST_WORDS: dict[e.Correction, str] = {
    "markup": "I could not do that: the model's reply was not usable. Please try other words.",
    "false claim": "I have not done that. Nothing was changed.",
}
_ANNOUNCEMENT = re.compile(
    r"\b(?:let me(?! know)|I(?:'ll| will| am going to)(?: now)?) "
    r"(?:check|look|read|run|search|try|use|call|fetch|open)\b[^.?!\n]{0,200}[.:]?\s*\Z",
    re.IGNORECASE,
)


def corrections(run: RunState, prompt: Prompt) -> list[e.Body]:
    """Return what to record before the run goes on. It is nothing if the latest step stands."""
    reply = run.reply
    if reply is None or run.steered or run.conclusion or run.answered_by_freehold:
        return []
    if reply.calls:
        return [e.NoteAdded(note=_REPEATED)] if _is_looping(run, prompt) and not run.noted else []
    if reply.truncated or (reason := _fault_in(reply.text, run, prompt)) is None:
        return []
    unread = reason == "false claim" and not claims.claims_an_action(reply.text)
    corrected = e.ReplyCorrected(reason=reason, note=_UNREAD if unread else _NOTES[reason])
    if reason not in run.corrections:
        return [corrected]
    is_overruled = reason == "markup" or (reason == "false claim" and _was_asked_to_act(run))
    if is_overruled and prompt.small and not unread:
        return [corrected, e.RunImported(), e.ModelReplied(text=_LAST_WORDS[reason])]
    return []


def _fault_in(text: str, run: RunState, prompt: Prompt) -> e.Correction | None:
    finished = run.calls.finished
    if not text.strip():
        # In unattended work, silence means that there is nothing to report.
        return None if run.started.terms and finished else "empty"
    if not prompt.tools:
        return None
    if has_markup(text):
        return "markup"
    if _claims_too_much(text, run, prompt):
        return "false claim"
    if run.has_open_plan:
        return "unfinished"
    if not prompt.small:
        return None
    goals = goals_of(run.sorted_as, run.calls_since_sorted) if run.sorted_as else []
    if not text.rstrip().endswith("?") and any(goal.is_open for goal in goals):
        return "unfinished"
    own = [call for call in finished if not call.planned]
    if [call.status for call in own] == ["error"]:
        return "gave up"
    return "unfinished" if _ANNOUNCEMENT.search(text[-400:]) else None


def _claims_too_much(text: str, run: RunState, prompt: Prompt) -> bool:
    """Return whether an answer claims what no call did. It may tell of earlier turns' calls."""
    results = [message for message in prompt.history if message["role"] == "tool"]
    if prompt.files and not results and claims.claims_contents(text):
        return True
    finished = run.calls.finished
    if any(map(_may_have_acted, finished)):
        return False
    has_news = len(results) > len(finished) or any(call.status == "ok" for call in finished)
    only_reports = has_news and not cues.gives_an_order(run.said)
    is_innocent = only_reports or cues.asks_for_writing(run.said)
    return (_was_asked_to_act(run) or not is_innocent) and claims.claims_an_action(text)


def _may_have_acted(call: Finished) -> bool:
    only_calculated = call.tool == Python.name and not call.wrote
    return call.effect != "read" and call.status in ("ok", "interrupted") and not only_calculated


def _was_asked_to_act(run: RunState) -> bool:
    return run.sorted_as is not None and not CHANGING.isdisjoint(run.sorted_as.kinds)


def _is_looping(run: RunState, prompt: Prompt) -> bool:
    """Return whether calls repeat. A large model gets longer, as it may be awaiting a change."""
    count = 2 if prompt.small else 4
    latest = run.calls.finished[-count:]
    return len(latest) == count and len({(c.tool, c.arguments, c.text) for c in latest}) == 1
