/** Names for the API's types. Each comes from its route, so renaming a Python class breaks none. */

import type { Body, ItemOf, Query, Reply, ReplyAt } from "./routes";

/** A reply's type, as a form sends it back: it may leave these fields out. */
type Optional<T, Field extends keyof T> = Omit<T, Field> & Partial<Pick<T, Field>>;

// Accounts
export type Account = Reply<"/me">;
export type Preferences = Account["preferences"];
export type AccountSummary = ItemOf<"/admin/accounts">;
export type Key = ItemOf<"/keys">;
export type Group = ItemOf<"/admin/groups">;
export type Grant = ItemOf<"/admin/grants">;
export type Erased = Reply<"/me/erase", "post">;
export type Departure = Erased["left"][number];
export type ImportReport = Reply<"/imports/open-webui", "post">;

// Chats and runs
export type Chat = ItemOf<"/chats">;
export type ChatWithMessages = Reply<"/chats/{id}">;
export type SearchHit = ItemOf<"/chats/search">;
export type Run = ItemOf<"/runs">;
export type RunWithMessages = Reply<"/runs/{id}">;
export type RunProgress = NonNullable<RunWithMessages["progress"]>;
export type Meter = Run["context"];
export type Labels = Run["labels"];
export type DataClass = Labels["data_class"];
export type Message = RunWithMessages["messages"][number];
export type ToolCall = Message["calls"][number];
export type PlanStep = Message["plan"][number];
export type Change = NonNullable<Message["changes"]>[number];
export type Attachment = Omit<Message["files"][number], "path">;
export type Step = ItemOf<"/runs/{id}/timeline">;
export type SpeechOptions = Reply<"/speech">;

// Decisions and policy
export type Decision = Reply<"/decisions/{id}">;
export type StandingApproval = ItemOf<"/approvals">;
export type TapDetails = ReplyAt<"/hooks/tap/check", "post">;
export type PolicyInForce = Reply<"/admin/policy">;
export type Rule = PolicyInForce["rules"][number];
export type Replay = Reply<"/admin/policy/replay", "post">;
export type ReplayedCall = Replay["changes"][number];

// Files and knowledge
export type LibraryFile = Reply<"/files/{id}">;
export type FileRef = Pick<LibraryFile, "id" | "name" | "size">;
export type Space = LibraryFile["space"];
export type FileType = Reply<"/chats/{id}/workspace/type">;
export type TextPart = Reply<"/files/{id}/text">;
export type Raised = NonNullable<Reply<"/files/{id}", "patch">["raised"]>;
export type Entry = ItemOf<"/chats/{id}/workspace">;
export type Collection = ItemOf<"/collections">;
export type Document = ItemOf<"/documents">;
export type Excerpt = Reply<"/documents/{id}">;
export type FolderComparison = Reply<"/folders/compare", "post">;

// Memories and skills
export type Memory = Reply<"/memories/{id}">;
export type Relation = Memory["relations"][number];
export type Skill = Reply<"/skills/{name}">;
export type Version = NonNullable<Skill["version"]>;
export type Proposal = Reply<"/proposals/{id}">;

// Tasks
export type Task = Reply<"/tasks/{id}">;
export type TaskSummary = ItemOf<"/tasks">;
export type TaskState = Task["state"];
export type TaskOptions = Reply<"/tasks/options">;
export type Assignment = NonNullable<Task["assignment"]>;
export type TaskEvidence = NonNullable<Task["evidence"]>;
export type ChangedFile = TaskEvidence["files"][number];
export type Review = Task["reviews"][number];
export type TaskDelivery = Task["deliveries"][number];

// The inbox, schedules and alerts
export type Item = ItemOf<"/inbox">;
export type ItemDetails = Reply<"/inbox/{id}">;
export type ItemOrigin = Item["way"];
export type ItemState = Item["state"];
export type Rating = NonNullable<Item["rating"]>;
export type ItemEvidence = ItemDetails["evidence"][number];
export type Output = ItemOf<"/outputs">;
export type Delivery = ItemOf<"/outputs/deliveries">;
export type Schedule = Reply<"/schedules/{id}">;
export type Definition = Optional<Omit<Schedule["definition"], "check">, "cron" | "at"> & {
  check: Check | null;
};
export type When = Pick<Definition, "cron" | "at" | "timezone">;
export type Check = Optional<NonNullable<Schedule["definition"]["check"]>, "contains" | "lacks">;
export type Usefulness = Reply<"/schedules/{id}/usefulness">;
export type ReportKind = Exclude<keyof Usefulness["days"][number], "day">;
export type Investigation = ItemOf<"/investigations">;

// Models and usage
export type Model = ItemOf<"/admin/models">;
export type OfferedModel = ItemOf<"/models">;
export type ModelPlacement = Pick<Model, keyof Model & keyof OfferedModel>;
export type Profile = NonNullable<OfferedModel["profile"]>;
export type Tuning = Body<"/admin/models/{name}/tuning", "put">;
export type ModelServer = ItemOf<"/admin/model-servers">;
export type ListedModel = ModelServer["models"][number];
export type Provider = ItemOf<"/admin/model-providers">;
export type Pull = ItemOf<"/admin/pulls">;
export type PullPreview = Reply<"/admin/pulls/preview", "post">;
export type Host = Reply<"/admin/host">;
export type Mode = Host["mode"];
export type ModeRules = Host["modes"][string];
export type Artifact = Host["artifacts"][number];
export type Progress = NonNullable<Artifact["download"]>;
export type UsageReport = Reply<"/usage/report">;
export type UsageGroup = UsageReport["groups"][number];
export type Amounts = Omit<UsageReport["total"], "cached_share">;
export type Grouping = NonNullable<Query<"/usage/report">["by"]>;

// Tools
export type ToolServer = ItemOf<"/tool-servers">;
export type ServerOffer = Reply<"/admin/tool-servers", "post">["items"][number];
export type ServerChoices = Partial<
  NonNullable<Body<"/admin/tool-servers", "post">["choices"]>[string]
>;
export type SortedTool = ItemOf<"/admin/tool-servers/{name}/tools">;
export type BrowserState = Reply<"/browser">;
export type Tab = BrowserState["tabs"][number];
export type Gesture = WithoutTab<Body<"/browser/input", "post">>;
type WithoutTab<Input> = Input extends unknown ? Omit<Input, "tab"> : never;

// The installation
export type Survey = Reply<"/admin/status">;
export type ClusterNode = Survey["nodes"][number];
export type Finding = Reply<"/admin/checks", "post">;
export type Agent = ItemOf<"/admin/agents">;
export type AgentFile = Reply<"/admin/agents/{name}">;
export type BackupStatus = Reply<"/admin/backups">;
export type BackupPlan = NonNullable<BackupStatus["plan"]>;
export type Backup = BackupStatus["backups"][number];
export type SettingSection = ItemOf<"/admin/settings">;
export type SettingForm = Reply<"/admin/settings/{section}">;
export type SettingEntry = SettingForm["entries"][number];
export type SettingChange = ItemOf<"/admin/setting-changes">;
export type SettingChoices = Reply<"/admin/setting-choices">;
export type OwnStorage = Reply<"/storage">;
export type AllStorage = Reply<"/admin/storage">;
export type PersonStorage = AllStorage["people"][number];
export type StorageUse = Pick<OwnStorage, keyof OwnStorage & keyof PersonStorage>;
