from hypothesis import given, settings
from hypothesis import strategies as st

from freehold.errors import Invalid
from freehold.policy.cedar import Rulebook
from freehold.policy.ruling import Proposal

NOTES = [
    *("", "@approval", "@fixed @approval", "@record_only", '@redact("a")', '@waives("outward")'),
    *(
        f'@constrain("{text}")'
        for text in ("max.n = 5", "max.n = 50", "set.n = 70", "drop = ['n']")
    ),
    *('@constrain("seconds = 1")', '@constrain("seconds = 99")', '@id("outward") @approval'),
]
CONDITIONS = [
    *("true", "false", "context.untrusted", 'context.effect == "read"', "!context.repeat"),
    *(f"context.arguments has n && context.arguments.n {test}" for test in ("> 9", "< 9")),
]
rules = st.builds(
    "{} {} (principal, action, resource) when {{ {} }};".format,
    *map(st.sampled_from, (NOTES, ("forbid", "forbid", "permit"), CONDITIONS)),
)
proposals = st.builds(
    Proposal,
    **{name: st.just("a") for name in ("owner", "agent", "origin", "tool")},
    **{name: st.just([]) for name in ("groups", "grants")},
    **{name: st.booleans() for name in ("untrusted", "repeat")},
    needs=st.sampled_from([[], [], ["shell"]]),
    defaults=st.just({"n": None}),
    effect=st.sampled_from(["read", "outward"]),
    arguments=st.fixed_dictionaries({}, optional={"n": st.integers(0, 99)}),
)


def accepted(candidates, make):
    """The rules that load, as one text."""
    text = ""
    for rule in candidates:
        try:
            make(text + rule)
        except Invalid:
            continue
        text += rule + "\n"
    return text


@settings(max_examples=50)
@given(
    st.lists(rules, max_size=3),
    st.lists(rules, min_size=1, max_size=3),
    st.lists(proposals, min_size=8, max_size=8),
)
def test_no_agents_rules_can_widen_the_central_ones(central, own, proposed):
    files = {"a.cedar": accepted(central, lambda text: Rulebook({"a.cedar": text}, {}))}
    alone = Rulebook(files, {})
    both = Rulebook(files, {"a": accepted(own, lambda text: Rulebook(files, {"a": text}))})
    for proposal in proposed:
        wide, narrow = alone.decide(proposal), both.decide(proposal)
        if narrow.outcome in ("deny", "record_only"):
            continue
        assert wide.outcome not in ("deny", "record_only")
        given, after = (a.get("n", 0) for a in (proposal.arguments, narrow.narrowed or {}))
        if wide.narrowed is None and proposal.effect == "outward" and "set.n" not in str(files):
            assert after <= given
        if narrow.narrowed is None:  # It runs as it is, so the central rules must be content.
            assert wide.narrowed is None
            if wide.outcome == "needs_approval":
                assert (narrow.outcome, {*wide.rules} - {*narrow.rules}) == (wide.outcome, set())
            assert narrow.always_asks >= wide.always_asks
            assert (narrow.bounds.seconds or 1000) <= (wide.bounds.seconds or 1000)
            assert {*narrow.bounds.redactions} >= {*wide.bounds.redactions}
