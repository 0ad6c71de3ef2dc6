import type { ToolCall } from "../types";
import { Arguments, visible } from "./Arguments";

const VERBS = new Map([
  ["shell", "Run"],
  ["check_command", "Check command"],
  ["stop_command", "Stop command"],
  ["read_file", "Read"],
  ["write_file", "Write"],
  ["edit_file", "Edit"],
  ["ask_user", "Ask"],
]);

const STATUS: Record<ToolCall["status"], string> = {
  proposed: "Next",
  waiting: "Next",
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

export function CallLine({ call }: { call: ToolCall }) {
  const values = parse(call.arguments);
  const subject = values.command ?? values.path ?? values.question ?? values.id;
  return (
    <details class="call" data-status={call.status}>
      <summary>
        <span>{VERBS.get(call.tool) ?? (call.tool || "Unreadable call")}</span>
        <code>{typeof subject === "string" && visible(subject)}</code>
        <span class="call-status">{STATUS[call.status]}</span>
      </summary>
      <Arguments values={values} />
      {call.result !== null && <pre>{call.result}</pre>}
    </details>
  );
}
