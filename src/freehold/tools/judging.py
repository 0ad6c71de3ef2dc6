"""Judge a call that a model wrote: find the tool, check the arguments, and ask policy."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from typing import Any, Protocol

from pydantic_core import from_json

from freehold.accounts.people import Account
from freehold.agents import Agent
from freehold.errors import Forbidden, Invalid, TooLarge
from freehold.labels import DataClass, Labels
from freehold.ledger.events import ANY_EFFECT, Body, CallJudged, Json, RunStarted
from freehold.ledger.terms import Terms
from freehold.policy import standing
from freehold.policy.ruling import Policy, Proposal, Ruling
from freehold.tools.builtin.python import Python
from freehold.tools.builtin.research import redirect_web_search
from freehold.tools.builtin.shell import Shell
from freehold.tools.calls import Call, Calls
from freehold.tools.conversion import spellings
from freehold.tools.finding import unwrap
from freehold.tools.provenance import Provenance
from freehold.tools.tool import Delegation, Spec, ToolCall, ToolContext, digest_of
from freehold.tools.toolbox import RunTools

MAX_DEPTH = 32

_MAX_NARROWINGS = 3
_CALL_AGAIN = "Correct them and call it again."


class CallingRun(Protocol):
    """The run on whose behalf the gateway acts."""

    @property
    def agent(self) -> Agent: ...
    @property
    def started(self) -> RunStarted: ...
    @property
    def calls(self) -> Calls: ...

    def tools(self, owner: Account, readable: Sequence[DataClass]) -> RunTools: ...

    async def outward_calls_of_family(self) -> set[str]:
        """Return the digests of the outward effects that this run's relatives have started."""

    async def delegate(self, call_id: str, delegation: Delegation) -> None: ...

    async def context(self) -> ToolContext:
        """Return a context with the account as it is now, so that a revoked grant counts."""

    async def require_this_node(self) -> None:
        """Raise if another process must make the next call."""

    async def require_workspace(self) -> None:
        """Get the workspace's files onto this machine, or raise if another is using them."""

    async def save_workspace(self) -> None:
        """Return once every machine can get what has changed in the workspace."""

    def using_server(self, name: str | None, owner: Account) -> AbstractAsyncContextManager[None]:
        """Have a tool server's own files on this machine during a call, and save them after it."""

    async def provenance(self) -> Provenance: ...

    async def record(self, *bodies: Body) -> None:
        """Commit events, or raise if the run was stopped or taken over."""


@dataclass(frozen=True)
class JudgedCall:
    spec: Spec
    tool_call: ToolCall
    proposal: Proposal
    #: The last ruling and event are about the call as it will run. Earlier ones narrowed it.
    rulings: list[Ruling]
    events: list[CallJudged]
    context: ToolContext
    #: The labels of what the call will read.
    reads: Labels
    #: The id of the standing approval that covers the call, if there is one.
    standing: str | None

    @property
    def ruling(self) -> Ruling:
        return self.rulings[-1]

    @property
    def event(self) -> CallJudged:
        return self.events[-1]

    @property
    def denial(self) -> str:
        """Why the call was denied, and what the model should do about it."""
        if missing := sorted({*self.proposal.needs} - {*self.proposal.grants}):
            return (
                f"Denied by policy. This account lacks the grant {' and '.join(missing)}. "
                "Tell the user that an admin can give it, under Admin, Groups."
            )
        advice = "Tell the user, and that only an admin can change the policy."
        if "local-only" in self.ruling.rules:
            advice = "Tell the user that this needs a new chat that is not local-only."
        return f"Denied by policy. {self.ruling.reason} {advice}"

    @property
    def needs_a_person(self) -> bool:
        return self.ruling.outcome == "needs_approval" and not self.standing


@dataclass(frozen=True)
class Judge:
    policy: Policy

    async def judge(self, run: CallingRun, call: Call, earlier: Collection[str]) -> JudgedCall:
        """Rule on a call, or raise if it is invalid. `earlier` has the earlier outward digests."""
        if call.cut:
            raise Invalid("It was cut short by the output limit. Do it in smaller steps.")
        proposed = call.proposed
        name, arguments = unwrap(proposed.name, _parse_json(proposed.name, proposed.arguments))
        context = await run.context()
        tools = run.tools(context.owner, context.readable)
        name, arguments = redirect_web_search(context, name, arguments)
        spec = await tools.find(name, fresh=not call.resumes)
        terms = run.started.terms or Terms()
        if terms.max_calls and call.number > terms.max_calls and spec not in tools.feature_tools:
            raise TooLarge(f"All {terms.max_calls} calls are used up. Report what you have found.")
        if spec.server:  # Listing its tools may have taken a while.
            context = await run.context()
        provenance = await run.provenance()
        rulings: list[Ruling] = []
        events: list[CallJudged] = []
        for _ in range(_MAX_NARROWINGS):
            narrowed = bool(rulings)
            tool_call = await asyncio.to_thread(_parse_call, spec, arguments, context, narrowed)
            digest = digest_of([spec.name, tool_call.identity])
            proposal = propose(
                spec,
                tool_call,
                context.labels,
                **await asyncio.to_thread(provenance.facts, spec, tool_call),
                owner=context.owner.name,
                groups=context.owner.groups,
                grants=tools.toolbox.grants_of(context.owner),
                agent=run.agent.name,
                lineage=run.started.lineage,
                rules=terms.rules,
                origin=run.started.origin,
                repeat=tool_call.effect == "outward" and digest in earlier,
                restored=tool_call.effect == "outward" and ANY_EFFECT in earlier,
            )
            rulings.append(ruling := await self._decide(proposal))
            events.append(_event(call, spec, proposal, digest, ruling))
            if ruling.narrowed is None:
                break
            arguments = ruling.narrowed
        else:
            raise Forbidden(f"No call can meet the constraints of {', '.join(ruling.rules)}.")
        reads = Labels() if ruling.outcome == "deny" else await tool_call.labels(context)
        approval = None
        if ruling.outcome == "needs_approval" and not ruling.always_asks:
            approval = await context.services.database.read(
                standing.find,
                run.started.owner,
                run.started.scopes.items(),
                spec.fingerprint,
                proposal,
                ruling.rules,
            )
        return JudgedCall(spec, tool_call, proposal, rulings, events, context, reads, approval)

    async def _decide(self, proposal: Proposal) -> Ruling:
        """Ask policy. Python can do all that a command can, so the rules on `shell` apply to it."""
        ruling = await self.policy.decide(proposal)
        if proposal.tool != Python.name or ruling.narrowed is not None:
            return ruling
        command = Shell.model_construct(command=f"python -c {proposal.arguments['code']}")
        defaults = {name: field.get("default") for name, field in Shell.spec().parameters.items()}
        as_shell = {"tool": Shell.name, "arguments": command.arguments, "defaults": defaults}
        other = await self.policy.decide(proposal.model_copy(update=as_shell))
        if other.narrowed is not None and other.narrowed["command"] == command.command:
            # Only the network or the wait was narrowed, and Python has neither.
            as_shell["arguments"] = other.narrowed
            other = await self.policy.decide(proposal.model_copy(update=as_shell))
        if other.narrowed is not None:
            return Ruling("deny", other.rules, other.policy, "A rule constrains all commands.")
        return ruling.together_with(other)


def propose(spec: Spec, call: ToolCall, labels: Labels, **facts: Any) -> Proposal:
    return Proposal(
        tool=spec.name,
        server=spec.server,
        server_class=spec.server_class,
        needs=sorted(spec.grants),
        defaults={name: shown.get("default") for name, shown in spec.parameters.items()},
        effect=call.effect,
        location=call.location,
        arguments=call.arguments,
        data_class=labels.data_class,
        untrusted=labels.untrusted,
        read_private=bool({*labels.stores} - {spec.server}),
        **facts,
    )


def _event(call: Call, spec: Spec, proposal: Proposal, digest: str, ruling: Ruling) -> CallJudged:
    shown = {"tool", "effect", "arguments"}
    return CallJudged(
        call=call.id,
        **proposal.model_dump(include=shown),
        digest=digest,
        fingerprint=spec.fingerprint,
        outcome=ruling.outcome,
        rules=ruling.rules,
        policy=ruling.policy,
        limits=ruling.limits,
        facts=proposal.model_dump(exclude=shown, exclude_defaults=True),
    )


def _parse_call(spec: Spec, arguments: Json, context: ToolContext, narrowed: bool) -> ToolCall:
    try:
        parsed = spec.parse(_normalised(arguments)) if narrowed else _convert(spec, arguments)
    except Invalid as error:
        if narrowed:
            raise Forbidden(f"The policy's constraint does not fit the tool: {error}.") from error
        # The error can quote the schema, which only a local-only chat may read.
        hidden = spec.server_class == "local-only" and context.labels.data_class != "local-only"
        fault = "find_tools shows its parameters" if hidden else error
        raise Invalid(f"Invalid arguments for {spec.alias}: {fault}. {_CALL_AGAIN}") from error
    return parsed.canonical(context)


def _convert(spec: Spec, arguments: Json) -> ToolCall:
    """Parse the arguments as they are, or else with their types converted by the schema."""
    *first, last = spellings(_normalised(arguments), spec.declaration["function"]["parameters"])
    for spelling in first:
        with suppress(Invalid):
            return spec.parse(_normalised(spelling))
    return spec.parse(_normalised(last))


def _parse_json(name: str, text: str) -> Json:
    try:
        arguments = from_json(text, allow_inf_nan=False)
    except ValueError as error:
        message = f"Invalid arguments for {name}: Invalid JSON: {error}. {_CALL_AGAIN}"
        raise Invalid(message) from error
    if not isinstance(arguments, dict):
        raise Invalid(f"Invalid arguments for {name}: they must be an object. {_CALL_AGAIN}")
    return arguments


def _normalised(value: Any, depth: int = 0) -> Any:
    """Return the value with whole floats as integers. Raise if the ledger cannot store it."""
    if depth > MAX_DEPTH:
        raise Invalid(f"they are nested over the limit of {MAX_DEPTH} levels")
    match value:
        case dict():
            return {key: _normalised(inner, depth + 1) for key, inner in value.items()}
        case list():
            return [_normalised(inner, depth + 1) for inner in value]
        case int() | float() if not abs(value) < 1 << 63:
            raise Invalid("a number is too large")
        case float() if value.is_integer():
            return int(value)
    return value
