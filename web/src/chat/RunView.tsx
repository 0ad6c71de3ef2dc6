import { useEffect, useMemo, useState } from "preact/hooks";
import type { Message, RunWithMessages } from "../types";
import { Markdown } from "../ui/Markdown";
import { CallLine } from "./CallLine";
import { Changes } from "./Changes";
import { Checklist } from "./Checklist";
import { Deferred } from "./Deferred";
import { DecisionCard } from "./decisions/DecisionCard";
import { SubagentDecision } from "./decisions/SubagentDecision";
import { Remembered } from "./learning/Remembered";
import { NotRead } from "./NotRead";
import { type RunActions, RunTools } from "./RunTools";
import { Sources } from "./Sources";
import { UserMessage } from "./UserMessage";
import { awaitsSubagent, type Draft, isOver } from "./useLiveRun";

interface Props {
  run: RunWithMessages;
  drafts?: Record<number, Draft>;
  /** Its model, where that is worth saying. */
  answerer?: string;
  last: boolean;
  busy: boolean;
  actions: RunActions;
}

function Waiting({ what }: { what: string }) {
  const [seconds, setSeconds] = useState(0);
  useEffect(() => {
    const began = Date.now();
    const timer = setInterval(() => setSeconds(Math.round((Date.now() - began) / 1000)), 1000);
    return () => clearInterval(timer);
  }, []);
  return (
    <p class="working">
      {what.charAt(0).toUpperCase() + what.slice(1)}
      <span aria-hidden="true">
        {seconds >= 5 && ` (${seconds} s)`}
        {seconds >= 30 && ". Reading a long chat for the first time can take minutes."}
      </span>
    </p>
  );
}

/** Each streamed token draws the chat again, so a run that has not changed is left as it is. */
export function RunView(props: Props) {
  return useMemo(() => <Exchange {...props} />, Object.values(props));
}

const EMPTY_REPLY: Omit<Message, "run_id" | "seq" | "text" | "reasoning"> = {
  role: "assistant",
  calls: [],
  files: [],
  recalled: {},
  skills: [],
  sources: [],
  after_compaction: false,
  withdrawn: null,
  changes: null,
  plan: [],
  picture_unseen: false,
  not_read: [],
};

function Exchange({ run, drafts = {}, answerer, last, busy, actions }: Props) {
  const streaming = Object.entries(drafts)
    .map(([turn, draft]): Message => {
      return { ...EMPTY_REPLY, ...draft, run_id: run.id, seq: Number(turn) };
    })
    .filter(({ seq, text, reasoning }) => {
      return (text || reasoning) && !run.messages.some((message) => message.seq === seq);
    });
  const messages = [...run.messages, ...streaming].sort((a, b) => a.seq - b.seq);
  const calling = messages.some(({ calls }) => calls.some((call) => call.status === "running"));
  const answers = messages
    .filter(({ role, withdrawn }) => role === "assistant" && !withdrawn)
    .map(({ text }) => text);
  const latest = run.messages.filter(({ role }) => role === "assistant").at(-1);
  const own = run.pending.filter((decision) => decision.run_id === run.id);
  const aboutRequests = own.filter((decision) => !decision.call);
  const fromSubagents = run.pending.filter((decision) => decision.run_id !== run.id);

  return (
    <div class="run" id={`run-${run.id}`} tabIndex={-1}>
      {messages.map((message, at) =>
        message.role === "user" ? (
          <UserMessage
            key={message.seq}
            message={message}
            onEdit={at === 0 && !busy ? (text) => actions.edit(run.id, text) : undefined}
          />
        ) : (
          <div key={message.seq} class="reply">
            {message.after_compaction && (
              <p class="divider">Earlier messages were summarised to fit the model's window</p>
            )}
            {message.reasoning && (
              <details class="reasoning">
                <summary>
                  {streaming.includes(message) && !message.text ? "Reasoning…" : "Reasoning"}
                </summary>
                <p>{message.reasoning.trim()}</p>
              </details>
            )}
            {message.withdrawn && message.text.trim() && (
              <details class="reasoning withdrawn">
                <summary>Freehold withdrew a reply. {message.withdrawn}</summary>
                <p>{message.text.trim()}</p>
              </details>
            )}
            {!message.withdrawn && message.text.trim() && (
              <Markdown text={message.text} streaming={streaming.includes(message)} />
            )}
            {isOver(run) && <Sources message={message} />}
            {message.calls.map((call) => {
              const decision = own.find((pending) => pending.call === call.id);
              if (call.memory) return <Remembered key={call.id} id={call.memory} runId={run.id} />;
              if (call.tool === "plan" && call.status === "ok") return null;
              return decision ? (
                <DecisionCard key={decision.id} decision={decision} />
              ) : (
                <CallLine key={call.id} call={call} progress={run.progress} answers={answers} />
              );
            })}
          </div>
        ),
      )}
      <Checklist steps={latest?.plan ?? []} />
      {aboutRequests.map((decision) => (
        <DecisionCard key={decision.id} decision={decision} />
      ))}
      {fromSubagents.map((decision) => (
        <SubagentDecision key={decision.id} decision={decision} />
      ))}
      {run.deferred && <Deferred reason={run.deferred} onStop={() => actions.stop(run.id)} />}
      {awaitsSubagent(run) && <p class="working">Waiting for a subagent</p>}
      {run.state === "queued" && <p class="working">Waiting for a worker</p>}
      {run.state === "running" && !streaming.length && !calling && (
        <Waiting key={messages.length} what={run.activity ?? "waiting for the model"} />
      )}
      {run.state === "cancelled" && <p class="hint">{run.error ?? "Stopped."}</p>}
      {run.truncated && <p class="hint">The answer was cut short at the model's output limit.</p>}
      {run.state === "failed" && (
        <div class="problem failure">
          <p>{run.error}</p>
          {last && (
            <button type="button" onClick={() => actions.retry(run.id)}>
              Retry
            </button>
          )}
        </div>
      )}
      {latest && <NotRead message={latest} />}
      {latest?.changes && <Changes changes={latest.changes} />}
      {answerer && <p class="hint answerer">Answered by {answerer}</p>}
      {isOver(run) && <RunTools run={run} busy={busy} actions={actions} />}
    </div>
  );
}
