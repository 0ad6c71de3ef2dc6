import { useEffect } from "preact/hooks";
import { awaitsSubagent } from "../chat/useLiveRun";
import { Link } from "../router";
import type { Run, Step } from "../types";
import { useResource } from "../ui/useResource";
import { count, dollars, duration, share } from "./parts/format";
import { Loaded } from "./parts/Loaded";
import { Figures, Sheet } from "./parts/Sheet";
import { useList } from "./parts/useList";
import { StepRow } from "./timeline/StepRow";
import "./timeline/timeline.css";

const POLL_MS = 1500;
const STATES: Record<Run["state"], string> = {
  queued: "This run has not started yet.",
  running: "This run is still going.",
  waiting: "This run waits for your decision.",
  done: "All that this run did, in order.",
  failed: "This run failed.",
  cancelled: "This run was stopped.",
};

function stateOf(run: Run) {
  if (run.deferred) return `This run is deferred, and will go on by itself. ${run.deferred}`;
  return awaitsSubagent(run)
    ? "This run is still going, and waits for a subagent."
    : STATES[run.state];
}

function titleOf(run?: Run) {
  if (!run?.delegator_id) return "Run timeline";
  if (run.purpose === "specialist") return "Specialist's timeline";
  return run.purpose === "review" ? "Reviewer's timeline" : "Subagent's timeline";
}

export default function TimelinePage({ runId }: { runId: string }) {
  const run = useResource(`/runs/${runId}`);
  const steps = useList(`/runs/${runId}/timeline`, { all: true });
  const live = ["queued", "running", "waiting"].includes(run.data?.state ?? "");
  useEffect(() => {
    if (!live) return;
    // The steps are read second, so they are complete when the run is seen to be over.
    const timer = setInterval(() => run.reload().then(steps.reload), POLL_MS);
    return () => clearInterval(timer);
  }, [live, run.reload, steps.reload]);

  return (
    <Sheet
      title={titleOf(run.data)}
      hint={run.data && stateOf(run.data)}
      actions={
        run.data && (
          <>
            {run.data.delegator_id && (
              <Link to={`/runs/${run.data.delegator_id}`} class="button">
                The run that started it
              </Link>
            )}
            <Link to={`/chats/${run.data.chat_id}`} class="button">
              Back to the chat
            </Link>
          </>
        )
      }
    >
      <Loaded from={steps}>
        {(items) =>
          items.length ? (
            <Timeline runId={runId} steps={items} />
          ) : (
            <p class="sheet-empty">Nothing has happened yet.</p>
          )
        }
      </Loaded>
    </Sheet>
  );
}

function Timeline({ runId, steps }: { runId: string; steps: Step[] }) {
  const span = Math.max(1, ...steps.map((step) => step.start_ms + (step.duration_ms ?? 0)));
  const sum = (field: "prompt_tokens" | "cached_tokens" | "output_tokens" | "dollars") =>
    steps.reduce((total, step) => total + (step[field] ?? 0), 0);
  // A call that was asked about, or narrowed, has a step for that and another for the doing.
  const isPrelude = ({ status, outcome }: Step) =>
    status === "asked" ? outcome !== "standing_approval" : !status && outcome === "constrain";
  const many = (kind: Step["kind"]) =>
    count(steps.filter((step) => step.kind === kind && !isPrelude(step)).length);
  const cacheKnown = steps.some((step) => step.cached_tokens !== null);
  return (
    <>
      <Figures
        values={{
          Time: duration(span),
          "Model calls": many("model"),
          "Tool calls": many("call"),
          "Tokens in": count(sum("prompt_tokens")),
          Cached: cacheKnown ? share(sum("cached_tokens"), sum("prompt_tokens")) : "Unknown",
          "Tokens out": count(sum("output_tokens")),
          ...(sum("dollars") > 0 && { Cost: dollars(sum("dollars")) }),
        }}
      />
      <div class="timeline">
        <div class="timeline-axis" aria-hidden="true">
          <div>
            <span>0</span>
            <span>{duration(span / 2)}</span>
            <span>{duration(span)}</span>
          </div>
        </div>
        <ol aria-label="Steps">
          {steps.map((step) => (
            <StepRow key={`${step.kind}${step.seq}`} runId={runId} step={step} span={span} />
          ))}
        </ol>
      </div>
    </>
  );
}
