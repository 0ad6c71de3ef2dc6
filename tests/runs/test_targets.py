"""Which of a tool server's things a message means, and when code may confirm a call."""

import json

import pytest

from freehold.tools.calls import Finished
from freehold.worker.guidance.confirming import confirmation
from freehold.worker.guidance.cues import part_for
from freehold.worker.guidance.goals import Goal
from freehold.worker.guidance.kinds import Kind
from freehold.worker.guidance.targets import plainly_meant, targets_in

LIGHTS = [{"id": n, "name": name} for n, name in enumerate(("Kitchen", "Bedroom", "Hall"))]
LISTS = [{"id": 1, "name": "Shopping", "items": ["milk"]}, {"id": 2, "name": "Chores"}]


@pytest.mark.parametrize(
    ("message", "meant"),
    [
        ("Turn off the kitchen and hall lights", ["Kitchen", "Hall"]),
        ("Turn the lights off, please", ["Kitchen", "Bedroom", "Hall"]),
        ("Turn off everything but the bedroom", ["Kitchen", "Hall"]),
        ("Turn off the lights but not the bedroom", ["Kitchen", "Hall"]),
        ("Turn off the lights except the baby's", []),
        ("Turn off the kitchen light, leave the bedroom alone", ["Kitchen"]),
        ("Turn on the kitchen light, except keep it dim", ["Kitchen"]),
        ("Turn the lights off in the shed", None),
        ("Turn off the lights outside", None),
        ("Take the milk off the list", ["Shopping"]),
        ("Add milk to the camping list", None),
        ("Add go shopping to the chores list", None),
    ],
)
def test_code_settles_only_what_is_plain(message, meant):
    entries, parameter = (LISTS, "list_id") if "list" in message else (LIGHTS, "light_id")
    found = plainly_meant(message, targets_in(json.dumps(entries), parameter), parameter)
    assert (found and [target.name for target in found]) == meant


@pytest.mark.parametrize(
    ("result", "answer"),
    [
        ({"id": 1, "on": False, "speed": 2}, "Done. Set fan: Loft, off, speed 2."),
        ({"id": 1, "on": True, "reachable": False, "speed": 2}, None),
        ({"id": 1, "on": False, "speed": 2, "error": "offline"}, None),
    ],
)
def test_only_a_result_that_bears_the_call_out_is_confirmed(result, answer):
    given = json.dumps({"fan_id": 1, "on": False, "speed": 2})
    call = Finished("home__set_fan", given, "outward", "ok", json.dumps(result), planned=True)
    goals, names = (
        [Goal(Kind.ACTION, (call.tool,), [call])],
        {"fan_id=1": "Loft", "fan_id=2": "Shed"},
    )
    assert confirmation("Stop the loft fan", goals, names) == answer


def test_a_list_of_things_is_not_cut_at_its_and():
    message = "Remember I avoid nuts and shellfish, remind me at 5 to call"
    part = part_for(Kind.REMEMBER, [Kind.REMEMBER, Kind.REMINDER], message)
    assert part == "Remember I avoid nuts and shellfish"
