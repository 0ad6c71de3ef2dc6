import { Link } from "../router";
import type { RunProgress, ToolCall } from "../types";
import { Arguments, visible } from "./Arguments";
import { CallImages } from "./CallImages";

const VERBS = new Map([
  ["shell", "Run"],
  ["python", "Run Python"],
  ["check_command", "Check command"],
  ["stop_command", "Stop command"],
  ["read_file", "Read"],
  ["write_file", "Write"],
  ["edit_file", "Edit"],
  ["ask_user", "Ask"],
  ["delegate", "Delegate"],
  ["collect", "Collect from subagents"],
  ["consult", "Consult"],
  ["escalate", "Escalate"],
  ["checkpoint", "Note progress"],
  ["report", "Report"],
  ["search", "Search documents"],
  ["recall", "Recall"],
  ["remember", "Remember"],
  ["skill", "Use a skill"],
  ["propose_skill", "Propose a skill"],
  ["schedule", "Schedule"],
  ["remind", "Set a reminder"],
  ["plan", "Plan"],
  ["find_tools", "Look up tools"],
  ["history", "Look back in this chat"],
  ["web_search", "Search the web"],
  ["fetch", "Read a page"],
  ["browser", "Browse"],
  ["deck", "Make a deck"],
  ["render", "Render"],
  ["image", "Make an image"],
  ["activity", "Look at recent activity"],
  ["hand_over", "Hand over"],
]);

const LIBRARY_VERBS = new Map<unknown, string>([
  ["list", "Look in the library"],
  ["fetch", "Fetch from the library"],
  ["publish", "Publish to the library"],
  ["rename", "Rename in the library"],
]);

const CHILDREN = new Map([
  ["report", "reviewer"],
  ["consult", "specialist"],
]);

const SUBJECTS = [
  "command",
  "path",
  "question",
  "query",
  "url",
  "prompt",
  "title",
  "task",
  "id",
  "entity",
  "skill",
  "name",
];
const FILE_LINK = /(\/api\/files\/[\w-]+\/content)/;

const linked = (text: string) =>
  text.split(FILE_LINK).map((part, at) =>
    at % 2 ? (
      <a key={at} href={part} target="_blank" rel="noopener">
        {part}
      </a>
    ) : (
      part
    ),
  );

const STATUS: Record<ToolCall["status"], string> = {
  proposed: "Next",
  waiting: "Waiting",
  running: "Running",
  ok: "Done",
  error: "Failed",
  denied: "Denied",
  interrupted: "Interrupted",
  skipped: "Skipped",
};

function parse(written: string): Record<string, unknown> {
  try {
    const values = JSON.parse(written);
    return values?.constructor === Object ? values : { arguments: written };
  } catch {
    return { arguments: written };
  }
}

function subjectOf(tool: string, values: Record<string, unknown>) {
  if (tool === "consult") return [values.specialist, values.job].filter(Boolean).join(": ");
  if (tool === "remind") return [values.text, values.when].filter(Boolean).join(", ");
  if (tool === "python") return `${values.code ?? ""}`.trim().split("\n").at(-1);
  return tool === "escalate" ? values.reason : SUBJECTS.map((name) => values[name]).find(Boolean);
}

function Result({ tool, text }: { tool: string; text: string }) {
  // A specialist's answer is one line of JSON, among words that are meant for the model.
  const answer = tool === "consult" && text.match(/^\{.*\}$/m)?.[0];
  if (!answer) return <pre tabIndex={0}>{linked(text)}</pre>;
  return (
    <div class="call-answer" tabIndex={0}>
      <p>The specialist's answer</p>
      <Arguments values={parse(answer)} />
    </div>
  );
}

function verbOf(tool: string, values: Record<string, unknown>) {
  if (tool === "library") return LIBRARY_VERBS.get(values.action);
  const edits = tool === "image" && Array.isArray(values.images) && values.images.length;
  return edits ? "Edit an image" : VERBS.get(tool);
}

interface Props {
  call: ToolCall;
  /** Of its run's running call. */
  progress?: RunProgress | null;
  /** What the model has written in its run. */
  answers: string[];
}

export function CallLine({ call, progress, answers }: Props) {
  const values = parse(call.arguments);
  const subject = subjectOf(call.tool, values);
  const verb = verbOf(call.tool, values);
  return (
    <>
      <details class="call" data-status={call.status}>
        <summary>
          <span>{verb ?? (call.tool || "Unreadable call")}</span>
          <code>{typeof subject === "string" && visible(subject)}</code>
          {call.planned && (
            <span class="call-maker" title="Freehold did this itself, without asking the model">
              by Freehold
            </span>
          )}
          <span class="call-status">{STATUS[call.status]}</span>
        </summary>
        {call.tool === "python" && typeof values.code === "string" ? (
          <pre tabIndex={0}>{visible(values.code)}</pre>
        ) : (
          <Arguments values={values} />
        )}
        {call.result !== null && <Result tool={call.tool} text={call.result} />}
      </details>
      {call.status === "running" && progress && (
        <label class="call-progress">
          <progress
            key={progress.share === null}
            {...(progress.share !== null && { value: progress.share })}
          />
          {progress.text}
        </label>
      )}
      {call.result && <CallImages result={call.result} answers={answers} />}
      {call.child && (
        <Link to={`/runs/${call.child}`} class="call-child">
          Open the {CHILDREN.get(call.tool) ?? "subagent"}'s run
        </Link>
      )}
    </>
  );
}
