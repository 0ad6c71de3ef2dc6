"""Every kind of event. Stored ledgers depend on these shapes: add to them, never reinterpret."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, get_args

from pydantic import BaseModel

from freehold.errors import Service
from freehold.labels import Labels
from freehold.ledger.terms import Terms
from freehold.needs import Needs

Json = dict[str, Any]
Unattended = Literal["inbox", "webhook", "alert", "schedule"]
Origin = (
    Literal["app", "terminal", "api", "openai", "import", "task", "proposal", "notification"]
    | Unattended
)
UNATTENDED = get_args(Unattended)
#: Where a person types or speaks for themselves.
OWNERS_ORIGINS = ("app", "terminal")
Scope = Literal["chat", "schedule", "always"]
Effect = Literal["read", "workspace", "outward", "lasting"]
DecisionKind = Literal["approval", "question", "unknown_outcome"]
Verdict = Literal["approve", "deny", "answer", "happened", "retry", "skip", "expired", "withdrawn"]
CallStatus = Literal["ok", "error", "denied", "interrupted", "skipped"]
Purpose = Literal[
    "summary",
    "title",
    "subagent",
    "review",
    "lesson",
    "specialist",
    "triage",
    "program",
    "guidance",
]
#: `write` is read and write.
MemoryMode = Literal["off", "read", "write"]
Correction = Literal["empty", "markup", "unfinished", "gave up", "false claim"]
Wording = Literal["plain", "smollm3", "hermes"]
Ending = Literal["done", "failed", "cancelled"]


class Body(BaseModel, frozen=True):
    type: ClassVar[str]
    version: ClassVar[int] = 1


class Attachment(BaseModel, frozen=True):
    id: str
    name: str
    size: int
    #: Where its working copy goes.
    path: str
    media_type: str = ""


class RunStarted(Body, frozen=True):
    type = "run.started"
    owner: str
    origin: Origin
    model: str
    labels: Labels
    model_picked: bool = False
    #: The model was a local one when it was picked, so picking it was no consent to the cloud.
    picked_local: bool = False
    chat: str | None = None
    project: str | None = None
    parent: str | None = None
    #: The first run for the same request, where this one is a retry or a regeneration.
    request: str | None = None
    files: list[Attachment] = []
    #: Without an agent the run is one request to the model alone.
    agent: str | None = None
    #: Set where Freehold started the run for itself.
    purpose: Purpose | None = None
    text: str | None = None
    #: `data:` addresses.
    images: list[str] = []
    #: The time, as the model is told it.
    clock: str = ""
    #: Messages that a `/v1` client supplied as what came before.
    history: list[Json] = []
    #: Sampling options that a `/v1` client asked for.
    options: Json = {}
    #: Digests of the outward effects that earlier tries at the same request began.
    earlier_effects: list[str] = []
    #: The text is from an earlier run, in which it was not the owner's own words.
    borrowed: bool = False
    schedule: str | None = None
    #: It works on a task, which is its chat's id too.
    task: bool = False
    #: The account whose authority it has, where that is not its owner's.
    account: str | None = None
    #: For a child: the run that delegated to it, the first of those, and their agents in order.
    delegator: str | None = None
    root: str | None = None
    lineage: list[str] = []
    memory: MemoryMode = "write"
    #: Its agent's and its request's together, with the latency settled.
    needs: Needs = Needs()
    #: For a child: the task or the request whose cap it shares.
    job: str | None = None
    #: Set where nobody attends it.
    terms: Terms | None = None
    #: The chat's switch for thinking. None leaves that to the model's settings.
    thinking: bool | None = None
    #: The new path of each of the chat's files that a move has renamed since the run before.
    renamed: dict[str, str] = {}

    @property
    def lists_changes(self) -> bool:
        """Calls first recorded their changes to files in the version that added `thinking`."""
        return "thinking" in self.model_fields_set

    @property
    def scopes(self) -> dict[Scope, str | None]:
        """Those in which a standing approval can hold for this run."""
        named: dict[Scope, str | None] = {
            "always": None,
            "chat": self.chat,
            "schedule": self.schedule,
        }
        # The owner said always of their own chats.
        if self.account or self.origin in ("task", *UNATTENDED):
            del named["always"]
        return {scope: name for scope, name in named.items() if name or scope == "always"}

    @property
    def is_owners(self) -> bool:
        return self.origin in OWNERS_ORIGINS and not self.borrowed

    @property
    def can_wait(self) -> bool:
        """A `/v1` client has no way to hear of a long wait, and a title is not worth one."""
        return self.agent is not None and self.origin != "openai"

    @property
    def is_attended(self) -> bool:
        """It is a turn of an ordinary chat, whose answer someone is waiting to read."""
        works_alone = self.task or self.root or self.terms or self.needs.latency == "background"
        return self.origin in (*OWNERS_ORIGINS, "api", "openai") and not works_alone


class RunSteered(Body, frozen=True):
    type = "run.steered"
    text: str
    origin: Origin
    files: list[Attachment] = []
    #: The branch's labels from here on.
    labels: Labels | None = None

    @property
    def is_owners(self) -> bool:
        return self.origin in OWNERS_ORIGINS


class LabelsRaised(Body, frozen=True):
    """The run's project, or something that its chat has read, has higher labels than the run."""

    type = "run.labelled"
    labels: Labels


class HandedOver(Body, frozen=True):
    """The run is this agent's from here on."""

    type = "run.handed"
    agent: str
    reason: str
    needs: Needs
    labels: Labels


class RunImported(Body, frozen=True):
    """No request was made for what follows: another product said it, or Freehold itself."""

    type = "run.imported"


class RunClaimed(Body, frozen=True):
    """A worker took the run. Any earlier worker can append nothing more."""

    type = "run.claimed"
    node: str | None = None
    #: The last worker was given up for its silence, so what it began may still be going on.
    after_silence: bool = False


class RunReleased(Body, frozen=True):
    """The worker let go in good order, so the next claim does not count as a crash."""

    type = "run.released"
    #: The process that must take the run, because it has what the next call needs.
    to_node: str | None = None


class RunRestored(Body, frozen=True):
    """The run was unfinished in a backup. What it went on to do is lost, and may have happened."""

    type = "run.restored"
    taken_at: int
    #: Its pending decisions about outward calls, which carry a warning from here on.
    warned: list[str] = []


class RunTimed(Body, frozen=True):
    """How long the run has worked. After a pause or a clock jump, the events' times mislead."""

    type = "run.timed"
    worked_ms: int


class Awaited(BaseModel, frozen=True):
    """The outage that a run waits out, as `errors.Outage` describes it."""

    services: list[Service]
    is_certain: bool = True
    retry_after: float = 0


class RunWaiting(Body, frozen=True):
    type = "run.waiting"
    for_children: bool = False
    #: Why it may not work now, where it waits for no person.
    deferred: str | None = None
    #: An outage has kept it waiting so long that its owner should be told. Set once per outage.
    is_overdue: bool = False
    outage: Awaited | None = None


class RunWoken(Body, frozen=True):
    type = "run.woken"
    #: What it waited for has answered a probe.
    after_probe: bool = False


class RunEnded(Body, frozen=True):
    type = "run.ended"
    state: Ending
    answer: str | None = None
    error: str | None = None
    #: The answer stops at the model's output limit.
    truncated: bool = False
    #: What the model had written of a reply that it never finished.
    partial: str = ""
    #: Set where the request, and not the model's server, was at fault.
    code: Literal["context_length_exceeded", "invalid_request", "insufficient_quota"] | None = None
    #: It failed by meeting a limit.
    halted: bool = False
    #: The report or the verdict with which it ended itself.
    conclusion: Json | None = None
    #: Its check found that no model was needed.
    idle: bool = False


class PromptBuilt(Body, frozen=True):
    """The whole prompt at this point. Earlier events are not needed to make later requests."""

    type = "prompt.built"
    system: str
    tools: list[Json]
    messages: list[Json]
    reason: Literal[
        "start",
        "compaction",
        "tool withdrawn",
        "images refused",
        "memory forgotten",
        "skill withdrawn",
        "file withdrawn",
        "handed over",
        "model changed",
    ] = "start"
    unread: list[str] = []
    notes: list[str] = []
    attachments: list[Attachment] = []
    images: list[str] = []
    clock: str = ""
    request: str = ""
    #: Every memory that the branch has had, and the forgotten ones that were taken out of it.
    memories: list[str] = []
    dropped: list[str] = []
    #: It is the short prompt of a small model.
    small: bool = False
    #: The latest files that the branch was given or has written, oldest first.
    files: list[str] = []
    #: From format 2, a heading marks where the system message becomes personal, and an image that
    #: a tool read follows its result with no assistant's turn between.
    format: int = 1
    #: The name of each image whose text no model has been given, by the digest of its address.
    picture_names: dict[str, str] = {}


class InstructionsChanged(Body, frozen=True):
    type = "prompt.instructions"
    instructions: str
    note: str


class MessageFiled(Body, frozen=True):
    """A message too large for the window went to a file, and `text` stands in for it."""

    type = "prompt.filed"
    #: In the history, or None for the unread message.
    position: int | None
    text: str


class Dialect(BaseModel, frozen=True):
    """How the prompt was written out for one server."""

    #: A key of the table in `models/apis/table.py`.
    api: str = "openai"
    #: Tools were written into the messages, for a model whose template has none.
    prompted: bool = False
    grammar: bool = False
    #: Whose wording the prompted tools are in. `plain` is Freehold's own.
    wording: Wording = "plain"
    #: The server refuses a user's message that follows a tool's result.
    alternates: bool = False
    reasoning_field: str | None = None
    images: bool = True


class Requested(Body, frozen=True):
    """A request, less what the events before it already say."""

    model: str
    options: Json
    dialect: Dialect = Dialect()
    digest: str
    #: The first words of the reply, which Freehold wrote for the model to continue.
    prefill: str = ""


class ModelRequested(Requested, frozen=True):
    type = "model.requested"
    #: The prompt's size three ways. The next count starts from these.
    bytes: int = 0
    estimate: int = 0
    tokens: int | None = None
    window: int | None = None
    #: The most tokens that one part of a long read may take.
    room: int | None = None


class AsideRequested(Requested, frozen=True):
    """A request that is no part of the chat."""

    type = "aside.requested"
    purpose: Purpose
    #: How many of the chat's messages come before `messages`. None if it stands alone.
    shared: int | None
    messages: list[Json]


class Spent(Body, frozen=True):
    """The outcome of a request, with the tokens that the server reported."""

    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cache_written_tokens: int | None = None
    #: The cached tokens by where the server found them: `device`, `host` and `storage`.
    cache_hits: dict[str, int] | None = None
    dollars: float | None = None

    @property
    def usage(self) -> Json:
        return self.model_dump(include={"prompt_tokens", "cached_tokens", "output_tokens"})

    @property
    def spent(self) -> Json:
        return self.model_dump(include=set(Spent.model_fields))


class AsideReplied(Spent, frozen=True):
    type = "aside.replied"
    purpose: Purpose
    text: str


class ModelFailed(Spent, frozen=True):
    type = "model.failed"
    error: str


#: How the id of a call begins, where Freehold makes it and no model does. Its kind follows.
PLANNED = "planned_"


class ProposedCall(BaseModel, frozen=True):
    id: str
    name: str
    arguments: str


class ModelReplied(Spent, frozen=True):
    type = "model.replied"
    text: str
    reasoning: str = ""
    calls: list[ProposedCall] = []
    truncated: bool = False
    #: Thinking blocks that must go back unchanged, under the name of the model that signed them.
    signed: dict[str, list[Json]] = {}


class ModelRouted(Body, frozen=True):
    """The run's requests go to this model from here on."""

    type = "model.routed"
    model: str
    reason: str


class Escalated(Body, frozen=True):
    """The run wants the cloud lane, because its model failed or is unsure."""

    type = "model.escalated"
    reason: str


class CallJudged(Body, frozen=True):
    type = "call.judged"
    call: str
    tool: str
    effect: Effect
    arguments: Json
    digest: str
    outcome: Literal["allow", "deny", "needs_approval", "constrain", "redact", "record_only"]
    rules: list[str]
    policy: str
    #: The rest of what policy saw, so that another policy can be tried on it.
    facts: Json | None = None
    #: The narrowed arguments, bounds and masks that rules gave it.
    limits: Json = {}
    #: Of the tool's description and schema.
    fingerprint: str | None = None


class CallStarted(Body, frozen=True):
    """The intent. It is on disk before the tool runs."""

    type = "call.started"
    call: str
    effect: Effect
    digest: str
    #: The branch's labels from here on. They rise first, since a crash can lose the result.
    labels: Labels
    decision: str | None = None
    #: The standing approval that it ran under.
    standing: str | None = None


class CallPostponed(Body, frozen=True):
    """The call met an outage and had no effect. It stands as it did before its intent."""

    type = "call.postponed"
    call: str


class CallFinished(Body, frozen=True):
    type = "call.finished"
    call: str
    status: CallStatus
    text: str
    #: A `data:` address.
    image: str | None = None
    more_images: list[str] = []
    #: What the images are called, if a model that cannot see should be given their text.
    picture_name: str = ""
    #: What could not be read of the file that the call names.
    omissions: list[str] = []


class HostReached(Body, frozen=True):
    """One of the run's commands is about to connect. With no addresses, it was refused."""

    type = "host.reached"
    host: str
    port: int
    addresses: list[str]


class PageFetched(Body, frozen=True):
    type = "page.fetched"
    #: After any redirects.
    url: str
    title: str


class DecisionOpened(Body, frozen=True):
    type = "decision.opened"
    id: str
    kind: DecisionKind
    #: Empty where it is about the run's next request, and `tool` is `cloud` or `spend`.
    call: str
    tool: str
    arguments: Json
    digest: str
    reason: str = ""
    question: str | None = None
    #: The diff, or a sentence that says what goes where.
    preview: str | None = None
    #: A `data:` address.
    picture: str | None = None
    rules: list[str] = []
    expires_at: int | None = None
    fingerprint: str | None = None
    #: The approval can be made a standing one.
    can_stand: bool = False
    scopes: list[Scope] = []
    #: Names of arguments: those that say where the effect lands, and the owner's own words.
    destinations: list[str] = []
    typed: list[str] = []
    #: For a tool server's question: the answer's schema, a page to visit, and its sealed state.
    form: Json | None = None
    link: str | None = None
    resume: str | None = None


class DecisionSettled(Body, frozen=True):
    type = "decision.settled"
    id: str
    verdict: Verdict
    answer: str | None = None
    origin: Origin | None = None
    #: The fields of a form, less those left at their defaults.
    values: Json | None = None
    #: The scope and the pinned arguments, where the approval was made a standing one.
    standing: Json | None = None


class CommandSeen(Body, frozen=True):
    """With no exit code, it was still running."""

    type = "command.seen"
    id: str
    exit_code: int | None


class FilesChanged(Body, frozen=True):
    """What the call that has just finished did to the workspace. The lists may be cut short."""

    type = "files.changed"
    created: list[str] = []
    changed: list[str] = []
    removed: list[str] = []
    #: How many further files changed. None if the workspace was too large to compare.
    more: int | None = 0


class ReminderSet(Body, frozen=True):
    type = "reminder.set"
    schedule: str
    text: str
    #: In words, in its owner's time zone.
    when: str


class PlanStep(BaseModel, frozen=True):
    text: str
    done: bool = False


class PlanWritten(Body, frozen=True):
    """The model's plan for the run, which replaces any earlier one."""

    type = "plan.written"
    steps: list[PlanStep]


class ReplyCorrected(Body, frozen=True):
    """The latest reply is not accepted as the answer. The model reads `note` and tries again."""

    type = "model.corrected"
    reason: Correction
    note: str


class MessageSorted(Body, frozen=True):
    """What the latest message asks for, which decides how a small model is guided."""

    type = "message.sorted"
    #: Empty where the message could not be sorted, and the model is left to itself.
    kinds: list[str]
    #: The tools that were picked for it from outside the fixed prompt.
    tools: list[str] = []


class NoteAdded(Body, frozen=True):
    """Freehold tells the model something, after the newest message."""

    type = "prompt.noted"
    note: str
    #: Set where the note quotes a tool server.
    labels: Labels | None = None
    #: A tool that was picked for the message, but has turned out to be of no use for it.
    unpicked: str = ""


class NotRead(BaseModel, frozen=True):
    #: A file's name, or an address.
    name: str
    #: Such as "a chart on page 3".
    what: str


class PicturesRead(Body, frozen=True):
    """The model cannot see the images in its prompt, and `note` gives it their text."""

    type = "prompt.pictures_read"
    note: str
    not_read: list[NotRead]


class CallDelegated(Body, frozen=True):
    """The call goes on once these children have ended. One may start with this very event."""

    type = "call.delegated"
    call: str
    waits_for: list[str]
    resume: str
    child: str | None = None
    started: RunStarted | None = None


class ChildAsked(Body, frozen=True):
    type = "child.asked"
    child: str
    decisions: list[str]


class ChildEnded(Body, frozen=True):
    type = "child.ended"
    child: str
    state: Ending
    answer: str | None
    error: str | None
    conclusion: Json | None


class ChildrenCollected(Body, frozen=True):
    """The model is told how children ended that it never asked after."""

    type = "child.collected"
    children: list[str]
    text: str


class Checkpointed(Body, frozen=True):
    type = "task.checkpointed"
    text: str


class Reviewed(Body, frozen=True):
    type = "task.reviewed"
    run: str
    cycle: int
    #: None if the reviewer gave no verdict.
    findings: list[str] | None
    #: The owner's, where this review made the task ask.
    answer: str | None = None


class ChangedFile(BaseModel, frozen=True):
    path: str
    #: Lines, for a text in a checkout. Bytes, where there is no checkout.
    added: int | None = None
    removed: int | None = None
    size: int | None = None


class CommandRun(BaseModel, frozen=True):
    command: str
    #: None if its end was not seen.
    exit_code: int | None = None
    run: str
    seq: int


class Evidence(BaseModel, frozen=True):
    #: The reported files, in Freehold's own copy of the repository.
    commit: str | None
    #: Both lists are bounded, and the counts are of all.
    files: list[ChangedFile]
    file_count: int
    #: Paths in the checkout that are not in the diff: ignored ones, and those in submodules.
    omitted: list[str] = []
    commands: list[CommandRun]
    command_count: int


class ContextPacked(Body, frozen=True):
    """A memory's text is never here. The note, or the call's result, has a mark for each."""

    type = "memory.packed"
    pack: str
    purpose: str
    rules: list[str]
    policy: str
    tokens: int
    memories: list[str]
    passages: list[str]
    #: Set where it comes unasked, with a message.
    note: str = ""
    labels: Labels | None = None


class Remembered(Body, frozen=True):
    type = "memory.saved"
    memory: str
    status: str
    #: Similar ones, which the model was shown.
    beside: list[str]


class SkillLoaded(Body, frozen=True):
    type = "skill.loaded"
    name: str
    digest: str
    #: Set where a message mentioned it.
    note: str = ""
    labels: Labels | None = None


class PartAnswered(Body, frozen=True):
    """A specialist's answer for the next so many characters of its material."""

    type = "specialist.answered"
    characters: int
    answer: Json


class LearningAsked(Body, frozen=True):
    type = "skill.asked"


class Conclusion(Body, frozen=True):
    """The run ends with this, unless a message has arrived that it has not read."""

    summary: str


class Reported(Conclusion, frozen=True):
    type = "task.reported"
    claims: str
    evidence: Evidence


class ReviewConcluded(Conclusion, frozen=True):
    type = "review.concluded"
    findings: list[str]


class SkillDrafted(Conclusion, frozen=True):
    type = "skill.drafted"
    proposal: str


#: Others add these to a run. They say nothing of whether its worker is alive.
INTERJECTED = (RunSteered, DecisionSettled, HostReached, ChildAsked, ChildEnded, RunRestored)

#: Among the digests of a request's outward effects: it was restored, so any may have happened.
ANY_EFFECT = "any"

BODIES = {
    (body.type, body.version): body
    for base in (Body, Requested, Spent, Conclusion)
    for body in base.__subclasses__()
    if hasattr(body, "type")
}


def labels_in(body: Body) -> Labels | None:
    return getattr(body, "labels", None)


@dataclass(frozen=True, slots=True)
class Event:
    run_id: str
    seq: int
    at: int
    body: Body

    def as_json(self) -> Json:
        return {
            "seq": self.seq,
            "type": self.body.type,
            "version": self.body.version,
            "at": self.at,
            "data": self.body.model_dump(mode="json"),
        }
