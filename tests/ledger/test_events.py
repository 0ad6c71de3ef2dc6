from typing import get_args

from freehold.ledger import events as e


def test_every_event_type_is_in_the_union_and_has_a_stored_name_of_its_own():
    classes = [value for value in vars(e).values() if isinstance(value, type)]
    defined = {kind for kind in classes if issubclass(kind, e.BaseBody) and hasattr(kind, "type")}
    assert defined == {*get_args(e.Body)} == {*e.BODIES.values()}


def test_no_event_type_slips_into_a_group():
    assert len(get_args(e.KnownEvent)) == 52, (
        "Readers ignore a new member of a group without a word. Add the type to `Body` first, and "
        "decide for each reader that mypy lists. Then move it into a group, and raise this number."
    )
