"""The events that make up a run.

A run is a list of events, and everything else that is known about it is computed from that list.
`Body`, at the end of this file, is the union of all event types, and the place to start reading.

Stored ledgers depend on these shapes. A type may gain a field with a default. Any other change
needs a new class with the same `type` and a higher `version`.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, get_args

from pydantic import BaseModel

from freehold.errors import Service
from freehold.labels import Labels
from freehold.ledger.terms import Terms
from freehold.needs import Needs

Json = dict[str, Any]
Unattended = Literal["inbox", "webhook", "alert", "schedule"]
#: The way by which a request or an answer reached Freehold.
Origin = (
    Literal["app", "terminal", "api", "openai", "import", "task", "proposal", "notification"]
    | Unattended
)
UNATTENDED = get_args(Unattended)
#: The origins at which the owner types or speaks in person.
OWNERS_ORIGINS = ("app", "terminal")
#: Where a standing approval applies.
Scope = Literal["chat", "schedule", "always"]
Effect = Literal["read", "workspace", "outward", "lasting"]
DecisionKind = Literal["approval", "question", "unknown_outcome"]
Verdict = Literal["approve", "deny", "answer", "happened", "retry", "skip", "expired", "withdrawn"]
CallStatus = Literal["ok", "error", "denied", "interrupted", "skipped"]
#: Why Freehold started a run, or made a request, that no person asked for directly.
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
#: The mode `write` allows reading too.
MemoryMode = Literal["off", "read", "write"]
Correction = Literal["empty", "markup", "unfinished", "gave up", "false claim"]
CallsNeed = Literal["reasoning", "signature"]
Template = Literal["chatml", "smollm3"]
Wording = Literal["plain", "smollm3", "hermes"]
Ending = Literal["done", "failed", "cancelled"]


class BaseBody(BaseModel, frozen=True):
    """The base class of the event types. Annotate with `Body`, which mypy can check in full."""

    type: ClassVar[str]
    version: ClassVar[int] = 1

    def __init_subclass__(cls, type: str | None = None, **kwargs: Any) -> None:
        """Take the name under which the type is stored. A base class of other types has none."""
        super().__init_subclass__(**kwargs)
        if type:
            cls.type = type


class Attachment(BaseModel, frozen=True):
    id: str
    name: str
    size: int
    #: The path of its working copy in the workspace.
    path: str
    media_type: str = ""


class RunStarted(BaseBody, type="run.started", frozen=True):
    """The first event of every run. It holds the request, and how it is to be carried out."""

    owner: str
    origin: Origin
    model: str
    labels: Labels
    model_picked: bool = False
    #: The model was local when it was picked, so the pick is no consent to use the cloud.
    picked_local: bool = False
    chat: str | None = None
    project: str | None = None
    #: The run before this one on its branch of the chat.
    parent: str | None = None
    #: For a retry or a regeneration, the first run that was made for the same request.
    request: str | None = None
    files: list[Attachment] = []
    #: Without an agent, the run is a single model request and has no tools.
    agent: str | None = None
    purpose: Purpose | None = None
    text: str | None = None
    #: Images, as `data:` URLs.
    images: list[str] = []
    #: The current time, in the words that the model reads.
    clock: str = ""
    #: The earlier messages, when a `/v1` client supplies them.
    history: list[Json] = []
    #: Sampling options that a `/v1` client asked for.
    options: Json = {}
    #: Digests of the outward effects that earlier tries at the same request began.
    earlier_effects: list[str] = []
    #: The text was not written by the owner, whatever the origin says.
    borrowed: bool = False
    schedule: str | None = None
    #: The run works on a task. The task has the same id as the chat.
    task: bool = False
    #: The account whose grants the run uses, if that is not the owner's.
    account: str | None = None
    #: For a child run: the run that started it, the top-level run, and the agents above it.
    delegator: str | None = None
    root: str | None = None
    lineage: list[str] = []
    memory: MemoryMode = "write"
    #: What the agent and the request together require of a model.
    needs: Needs = Needs()
    #: For a child run: the task or request whose spending cap it shares.
    job: str | None = None
    #: The rules and limits for unattended work. Other runs have none.
    terms: Terms | None = None
    #: The chat's switch for thinking. None leaves that to the model's settings.
    thinking: bool | None = None
    #: Old and new paths of the files that were renamed when the chat last changed projects.
    renamed: dict[str, str] = {}

    @property
    def lists_changes(self) -> bool:
        """Whether the run records `FilesChanged`, which came in the same version as `thinking`."""
        return "thinking" in self.model_fields_set

    @property
    def scopes(self) -> dict[Scope, str | None]:
        """The scopes of standing approvals that apply to this run, with the id that each names."""
        named: dict[Scope, str | None] = {
            "always": None,
            "chat": self.chat,
            "schedule": self.schedule,
        }
        # An approval for "always" covers only the owner's own chats.
        if self.account or self.origin in ("task", *UNATTENDED):
            del named["always"]
        return {scope: name for scope, name in named.items() if name or scope == "always"}

    @property
    def is_from_owner(self) -> bool:
        """Whether the text is the owner's own words."""
        return self.origin in OWNERS_ORIGINS and not self.borrowed

    @property
    def can_wait(self) -> bool:
        """Whether the run may wait out an outage. `/v1` requests and titles fail at once."""
        return self.agent is not None and self.origin != "openai"

    @property
    def is_attended(self) -> bool:
        """Whether this is a turn of an ordinary chat, whose answer someone is waiting to read."""
        works_alone = self.task or self.root or self.terms or self.needs.latency == "background"
        return self.origin in (*OWNERS_ORIGINS, "api", "openai") and not works_alone


class RunSteered(BaseBody, type="run.steered", frozen=True):
    """Another message arrived while the run was in progress."""

    text: str
    origin: Origin
    files: list[Attachment] = []
    #: The branch's labels from here on.
    labels: Labels | None = None

    @property
    def is_from_owner(self) -> bool:
        return self.origin in OWNERS_ORIGINS


class LabelsRaised(BaseBody, type="run.labelled", frozen=True):
    """The run's project, or something that its chat has read, has higher labels than the run."""

    labels: Labels


class HandedOver(BaseBody, type="run.handed", frozen=True):
    agent: str
    reason: str
    needs: Needs
    labels: Labels


class RunImported(BaseBody, type="run.imported", frozen=True):
    """No model wrote the reply that follows. It was imported, or Freehold itself wrote it."""


class RunClaimed(BaseBody, type="run.claimed", frozen=True):
    """A worker took the run. From now on, no earlier worker can append to it."""

    node: str | None = None
    #: The previous worker stopped answering, so a call that it began may still be running.
    after_silence: bool = False


class RunReleased(BaseBody, type="run.released", frozen=True):
    """The worker gave the run back on purpose, so the next claim does not count as a crash."""

    #: The process that must take the run, because it has what the next call needs.
    to_node: str | None = None


class RunRestored(BaseBody, type="run.restored", frozen=True):
    """The run was restored from a backup. Anything that it did after the backup is unrecorded."""

    taken_at: int
    #: The ids of its pending decisions about outward calls, which now carry a warning.
    warned: list[str] = []


class RunTimed(BaseBody, type="run.timed", frozen=True):
    """The run's true working time, recorded when a pause or clock jump distorts events' times."""

    worked_ms: int


class Awaited(BaseModel, frozen=True):
    """The outage that a run waits out, as `errors.Outage` describes it."""

    services: list[Service]
    is_certain: bool = True
    retry_after: float = 0


class RunWaiting(BaseBody, type="run.waiting", frozen=True):
    """The run has no worker until it is woken. By default, it waits for a person's decision."""

    for_children: bool = False
    #: Why the run may not work now, if it waits for neither a person nor a child.
    deferred: str | None = None
    #: An outage has kept it waiting so long that its owner should be told. Set once per outage.
    is_overdue: bool = False
    outage: Awaited | None = None


class RunWoken(BaseBody, type="run.woken", frozen=True):
    """The wait is over, and the run is queued again."""

    #: The service that was down has answered a probe.
    after_probe: bool = False


class RunEnded(BaseBody, type="run.ended", frozen=True):
    """The last event of every run."""

    state: Ending
    answer: str | None = None
    error: str | None = None
    #: The answer stops at the model's output limit.
    truncated: bool = False
    #: What the model had written of a reply that it never finished.
    partial: str = ""
    #: Set if the request was at fault, and not the model's server.
    code: Literal["context_length_exceeded", "invalid_request", "insufficient_quota"] | None = None
    #: The run failed because it reached a limit.
    halted: bool = False
    #: The `Conclusion` with which the run ended, if it had one.
    conclusion: Json | None = None
    #: The check of an unattended run found that there was nothing to ask a model.
    idle: bool = False


class PromptBuilt(BaseBody, type="prompt.built", frozen=True):
    """A snapshot of the whole prompt. Later requests need no event from before it."""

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
    #: These four hold what has arrived, but has not been sent to the model yet.
    unread: list[str] = []
    notes: list[str] = []
    attachments: list[Attachment] = []
    images: list[str] = []
    clock: str = ""
    request: str = ""
    #: The ids of all memories that the branch has seen, and of those since removed from it.
    memories: list[str] = []
    dropped: list[str] = []
    #: This is the short prompt that small models get.
    small: bool = False
    #: The latest files that the branch was given or has written, oldest first.
    files: list[str] = []
    #: From format 2, a heading marks where the system message becomes personal, and an image that
    #: a tool read follows its result with no assistant's turn between.
    format: int = 1
    #: The name of each image whose text no model has been given, by the digest of its address.
    picture_names: dict[str, str] = {}


class InstructionsChanged(BaseBody, type="prompt.instructions", frozen=True):
    """The instructions changed. The model is told in `note`, so its cached prompt stays valid."""

    instructions: str
    note: str


class MessageFiled(BaseBody, type="prompt.filed", frozen=True):
    """A message too large for the context window was saved to a file, and `text` replaces it."""

    #: The message's index in the history, or None for the message that is not sent yet.
    position: int | None
    text: str


class Dialect(BaseModel, frozen=True):
    """How the prompt was written out for one server."""

    #: A key of the table in `models/apis/table.py`.
    api: str = "openai"
    #: Tools were written into the messages, for a model whose template has none.
    prompted: bool = False
    grammar: bool = False
    #: The model family whose wording describes the prompted tools. `plain` is Freehold's own.
    wording: Wording = "plain"
    #: The server refuses a user's message that follows a tool's result.
    alternates: bool = False
    reasoning_field: str | None = None
    #: Which of the earlier replies have their reasoning sent back in that field.
    reasoning_of: Literal["all", "calls"] = "all"
    #: What the server demands with each earlier call. A stand-in is sent where there is none.
    calls_need: CallsNeed | None = None
    images: bool = True
    #: Freehold wrote the prompt out in this chat template, because the server has none that fits.
    template: Template | None = None


class Requested(BaseBody, frozen=True):
    """The base class of model requests. The prompt is left out, as earlier events determine it."""

    model: str
    options: Json
    dialect: Dialect = Dialect()
    #: The digest of the bytes that were sent, which proves that a rebuilt request is the same.
    digest: str
    #: The first words of the reply, which Freehold wrote for the model to continue.
    prefill: str = ""


class ModelRequested(Requested, type="model.requested", frozen=True):
    """The model is about to be asked for the chat's next reply."""

    #: The prompt's size in bytes, in roughly estimated tokens, and in the best count of tokens.
    bytes: int = 0
    estimate: int = 0
    tokens: int | None = None
    window: int | None = None
    #: The most tokens that one part of a long read may take.
    room: int | None = None


class AsideRequested(Requested, type="aside.requested", frozen=True):
    """A model request outside the conversation, such as for a summary or a title."""

    purpose: Purpose
    #: How many of the chat's messages come before `messages`. None if it stands alone.
    shared: int | None
    messages: list[Json]


class Spent(BaseBody, frozen=True):
    """The tokens and the cost of one request. It is also the base class of a request's outcomes."""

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


class AsideReplied(Spent, type="aside.replied", frozen=True):
    purpose: Purpose
    text: str


class ModelFailed(Spent, type="model.failed", frozen=True):
    error: str


#: The id of a call that Freehold plans by itself starts with this, and then names its kind.
PLANNED = "planned_"


class ProposedCall(BaseModel, frozen=True):
    id: str
    name: str
    arguments: str


class ModelReplied(Spent, type="model.replied", frozen=True):
    """The model's answer, or the tool calls that it proposes."""

    text: str
    reasoning: str = ""
    calls: list[ProposedCall] = []
    truncated: bool = False
    #: Thinking blocks that must go back unchanged, under the name of the model that signed them.
    signed: dict[str, list[Json]] = {}


class ModelRouted(BaseBody, type="model.routed", frozen=True):
    """The run's requests go to this model from here on."""

    model: str
    reason: str


class Escalated(BaseBody, type="model.escalated", frozen=True):
    """The run asks for a cloud model, because its own model failed or is unsure."""

    reason: str


class CallJudged(BaseBody, type="call.judged", frozen=True):
    """Policy ruled on a proposed tool call. A call is judged again each time its run resumes."""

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
    #: A digest of the tool's description and schema.
    fingerprint: str | None = None


class CallStarted(BaseBody, type="call.started", frozen=True):
    """The intent to run a call. It is on disk before the tool runs, so a crash cannot hide it."""

    call: str
    effect: Effect
    digest: str
    #: The branch's labels from here on. They rise now, because a crash can lose the result.
    labels: Labels
    decision: str | None = None
    #: The standing approval that it ran under.
    standing: str | None = None


class CallPostponed(BaseBody, type="call.postponed", frozen=True):
    """The call met an outage and had no effect. It counts as not yet started."""

    call: str


class CallFinished(BaseBody, type="call.finished", frozen=True):
    """The result of a call, as the model reads it. A call that was denied has one too."""

    call: str
    status: CallStatus
    text: str
    #: An image, as a `data:` URL.
    image: str | None = None
    more_images: list[str] = []
    #: What the images are called, if a model that cannot see should be given their text.
    picture_name: str = ""
    #: What could not be read of the file that the call names.
    omissions: list[str] = []


class HostReached(BaseBody, type="host.reached", frozen=True):
    """A command is about to connect to a host. If `addresses` is empty, it was refused."""

    host: str
    port: int
    addresses: list[str]


class PageFetched(BaseBody, type="page.fetched", frozen=True):
    #: The URL after any redirects.
    url: str
    title: str


class DecisionOpened(BaseBody, type="decision.opened", frozen=True):
    """The run asks a person for an approval, an answer, or whether an interrupted call happened."""

    id: str
    kind: DecisionKind
    #: Empty for a decision about the next model request. `tool` is then `cloud` or `spend`.
    call: str
    tool: str
    arguments: Json
    digest: str
    reason: str = ""
    question: str | None = None
    #: The diff, or a sentence that says what goes where.
    preview: str | None = None
    #: An image, as a `data:` URL.
    picture: str | None = None
    rules: list[str] = []
    expires_at: int | None = None
    fingerprint: str | None = None
    #: The approval can be made a standing one.
    can_stand: bool = False
    scopes: list[Scope] = []
    #: The arguments that say where the effect lands, and those whose values the owner typed.
    destinations: list[str] = []
    typed: list[str] = []
    #: For a tool server's question: the answer's schema, a page to visit, and its sealed state.
    form: Json | None = None
    link: str | None = None
    resume: str | None = None


class DecisionSettled(BaseBody, type="decision.settled", frozen=True):
    id: str
    verdict: Verdict
    answer: str | None = None
    origin: Origin | None = None
    #: The fields of a form, less those left at their defaults.
    values: Json | None = None
    #: The scope and the pinned arguments, where the approval was made a standing one.
    standing: Json | None = None


class CommandSeen(BaseBody, type="command.seen", frozen=True):
    """A tool looked at a shell command. If there is no exit code, it was still running."""

    id: str
    exit_code: int | None


class FilesChanged(BaseBody, type="files.changed", frozen=True):
    """What the call that has just finished did to the workspace. The lists may be cut short."""

    created: list[str] = []
    changed: list[str] = []
    removed: list[str] = []
    #: How many further files changed. None if the workspace was too large to compare.
    more: int | None = 0


class ReminderSet(BaseBody, type="reminder.set", frozen=True):
    schedule: str
    text: str
    #: The time in words, in the owner's time zone.
    when: str


class PlanStep(BaseModel, frozen=True):
    text: str
    done: bool = False


class PlanWritten(BaseBody, type="plan.written", frozen=True):
    """The model's plan for the run, which replaces any earlier one."""

    steps: list[PlanStep]


class ReplyCorrected(BaseBody, type="model.corrected", frozen=True):
    """The latest reply is not accepted as the answer. The model reads `note` and tries again."""

    reason: Correction
    note: str


class MessageSorted(BaseBody, type="message.sorted", frozen=True):
    """The latest message was classified, which decides how a small model is guided."""

    #: Empty if the message could not be classified. The model then gets no guidance.
    kinds: list[str]
    #: Extra tools that were picked for the message, beyond those in the fixed prompt.
    tools: list[str] = []


class NoteAdded(BaseBody, type="prompt.noted", frozen=True):
    """Freehold tells the model something, after the newest message."""

    note: str
    #: Set if the note quotes a tool server.
    labels: Labels | None = None
    #: A tool that was picked for the message, but has turned out to be of no use for it.
    unpicked: str = ""


class NotRead(BaseModel, frozen=True):
    #: A file's name, or an address.
    name: str
    #: The part that was not read, such as "a chart on page 3".
    what: str


class PicturesRead(BaseBody, type="prompt.pictures_read", frozen=True):
    """The model cannot see the images in its prompt, and `note` gives it their text."""

    note: str
    not_read: list[NotRead]


class CallDelegated(BaseBody, type="call.delegated", frozen=True):
    """A call waits for child runs to end. If `started` is set, this event starts one of them."""

    call: str
    waits_for: list[str]
    resume: str
    child: str | None = None
    started: RunStarted | None = None


class ChildAsked(BaseBody, type="child.asked", frozen=True):
    """A child run waits for decisions. This is recorded in the top-level run, for its viewers."""

    child: str
    decisions: list[str]


class ChildEnded(BaseBody, type="child.ended", frozen=True):
    child: str
    state: Ending
    answer: str | None
    error: str | None
    conclusion: Json | None


class ChildrenCollected(BaseBody, type="child.collected", frozen=True):
    """The model is told the results of child runs that it never asked for."""

    children: list[str]
    text: str


class Checkpointed(BaseBody, type="task.checkpointed", frozen=True):
    """The agent that works on a task noted its progress."""

    text: str


class Reviewed(BaseBody, type="task.reviewed", frozen=True):
    run: str
    cycle: int
    #: None if the reviewer gave no verdict.
    findings: list[str] | None
    #: The owner's answer, if this review led to a question.
    answer: str | None = None


class ChangedFile(BaseModel, frozen=True):
    path: str
    #: Lines are counted for a text file in a checkout. Without a checkout, `size` gives bytes.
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
    #: The commit that holds the reported files, in Freehold's own copy of the repository.
    commit: str | None
    #: `files` and `commands` may be cut short. The two counts are always complete.
    files: list[ChangedFile]
    file_count: int
    #: Paths in the checkout that are not in the diff: ignored ones, and those in submodules.
    omitted: list[str] = []
    commands: list[CommandRun]
    command_count: int


class ContextPacked(BaseBody, type="memory.packed", frozen=True):
    """Memories and passages were retrieved for the model.

    A memory's text is never in the ledger, so that it can be forgotten. The note, or the result of
    the call, has a placeholder for each memory.
    """

    pack: str
    purpose: str
    rules: list[str]
    policy: str
    tokens: int
    memories: list[str]
    passages: list[str]
    #: Set if they were recalled for a message, and not by a tool call.
    note: str = ""
    labels: Labels | None = None


class Remembered(BaseBody, type="memory.saved", frozen=True):
    memory: str
    status: str
    #: The ids of similar memories, which the model was shown.
    beside: list[str]


class SkillLoaded(BaseBody, type="skill.loaded", frozen=True):
    name: str
    digest: str
    #: Set if the skill was loaded because a message mentioned it.
    note: str = ""
    labels: Labels | None = None


class PartAnswered(BaseBody, type="specialist.answered", frozen=True):
    """A specialist answered for one more part of its material, of this many characters."""

    characters: int
    answer: Json


class LearningAsked(BaseBody, type="skill.asked", frozen=True):
    """The chat is to be reviewed for a new skill when this run ends."""


class Conclusion(BaseBody, frozen=True):
    """The base class of results that end a run, unless a message arrives that it has not read."""

    summary: str


class Reported(Conclusion, type="task.reported", frozen=True):
    claims: str
    evidence: Evidence


class ReviewConcluded(Conclusion, type="review.concluded", frozen=True):
    findings: list[str]


class SkillDrafted(Conclusion, type="skill.drafted", frozen=True):
    proposal: str


#: Events that change when, or on which worker, a run works.
SchedulingEvent = RunClaimed | RunReleased | RunRestored | RunTimed | RunWaiting | RunWoken
#: Events that change which agent or which model a run uses.
RoutingEvent = HandedOver | LabelsRaised | ModelRouted | Escalated
#: Events that change the prompt, other than messages, replies and results.
PromptEvent = (
    PromptBuilt | InstructionsChanged | MessageFiled | PicturesRead | ContextPacked | SkillLoaded
)
RequestEvent = ModelRequested | AsideRequested
OutcomeEvent = ModelReplied | AsideReplied | ModelFailed
#: Requests to models, and what came of them or took their place.
ModelEvent = RequestEvent | OutcomeEvent | PartAnswered | RunImported
#: Events that keep a model, above all a small one, on track.
GuidanceEvent = MessageSorted | NoteAdded | ReplyCorrected | PlanWritten
CallEvent = CallJudged | CallStarted | CallPostponed | CallFinished
DecisionEvent = DecisionOpened | DecisionSettled
#: What a tool reports that it did, apart from its result.
ToolFact = (
    HostReached
    | PageFetched
    | CommandSeen
    | FilesChanged
    | ReminderSet
    | Remembered
    | LearningAsked
)
ChildEvent = CallDelegated | ChildAsked | ChildEnded | ChildrenCollected
#: The progress and the results of tasks and reviews.
ReportEvent = Checkpointed | Reviewed | Reported | ReviewConcluded | SkillDrafted

RunEvent = RunStarted | RunSteered | RunEnded | SchedulingEvent | RoutingEvent
ConversationEvent = PromptEvent | ModelEvent | GuidanceEvent
ToolEvent = CallEvent | DecisionEvent | ToolFact | ChildEvent | ReportEvent

#: The types that every reader has decided about. A reader ignores those that it has no case for.
KnownEvent = ToolEvent | ConversationEvent | RunEvent
#: Every event type. Add a new one here first, as `KnownEvent | New`, and mypy lists the readers.
#: Once each has a case for it or is meant to ignore it, move it into one of the groups.
Body = KnownEvent
BODIES: dict[tuple[str, int], type[Body]] = {
    (body.type, body.version): body for body in get_args(Body)
}

#: Events that are added by others than the run's worker. They do not show that it is alive.
EXTERNAL_EVENTS = (RunSteered, DecisionSettled, HostReached, ChildAsked, ChildEnded, RunRestored)

#: In a set of digests of outward effects, this means that any effect may have happened.
ANY_EFFECT = "any"


def labels_in(body: Body) -> Labels | None:
    """Return the labels that an event adds to its run, if its type carries any."""
    return getattr(body, "labels", None)


@dataclass(frozen=True, slots=True)
class Event:
    """A body with its place in a run. `seq` counts from 1, and `at` is in ms since 1970."""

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
