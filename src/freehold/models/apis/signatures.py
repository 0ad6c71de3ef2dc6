"""Signed reasoning on chat completions, which Gemini refuses to go on without.

Google puts it in each call's `extra_content`, and OpenRouter in the message's `reasoning_details`.
"""

from freehold.ledger.events import Json

#: Google documents this value for a call that its model did not write.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_OF_CALL = "extra_content"


def of_call(position: int, extra: Json) -> Json:
    return {"type": _OF_CALL, "position": position, "value": extra}


def add_detail(signed: list[Json], detail: Json) -> None:
    """Keep one of OpenRouter's details. A text or a summary arrives in pieces, which are joined."""
    field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail["type"])
    last = signed[-1] if signed else {}
    is_same = all(last.get(key) == detail.get(key) for key in ("type", "index"))
    if field and is_same and not last.get("signature"):
        text = (last.get(field) or "") + (detail.get(field) or "")
        last |= {key: value for key, value in detail.items() if value} | {field: text}
    else:
        signed.append(detail)


def with_signatures(message: Json, signed: list[Json], *, required: bool) -> Json:
    """Return a reply with what its model signed, each part in the place where it came."""
    if details := [part for part in signed if part["type"].startswith("reasoning.")]:
        message = message | {"reasoning_details": details}
    extras = {part["position"]: part["value"] for part in signed if part["type"] == _OF_CALL}
    extras = extras or ({0: _UNSIGNED} if required else {})
    if not extras or not message.get("tool_calls"):
        return message
    calls = [
        {_OF_CALL: extras[position]} | call if position in extras else call
        for position, call in enumerate(message["tool_calls"])
    ]
    return message | {"tool_calls": calls}
