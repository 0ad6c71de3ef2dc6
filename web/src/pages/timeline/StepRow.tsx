import { visible } from "../../chat/Arguments";
import { Link } from "../../router";
import type { Step } from "../../types";
import { DialogButton } from "../../ui/DialogButton";
import { count, dollars, duration, share } from "../parts/format";
import { Outcome } from "../parts/Outcome";
import { Tag } from "../parts/Sheet";
import { ExactRequest } from "./ExactRequest";

const SHORT_DETAIL = 90;

function toneOf(word: string) {
  if (/^(ok|done|approve)/.test(word)) return "good";
  if (/^(error|fail|den|interrupt|cancel)/.test(word)) return "bad";
  return word === "asked" ? "wary" : undefined;
}

function titleOf({ kind, status, title }: Step) {
  if (kind !== "host") return title;
  return `${status === "ok" ? "Connection to" : "Refused connection to"} ${title}`;
}

function hitsOf({ cache_hits: hits }: Step) {
  if (!hits) return null;
  const { device = 0, host = 0, storage = 0 } = hits;
  return `cache hits: ${count(device)} device, ${count(host)} host, ${count(storage)} storage`;
}

function factsOf(step: Step): string {
  const { prompt_tokens: sent, cached_tokens: cached, output_tokens: written } = step;
  return [
    step.duration_ms ? duration(step.duration_ms) : `at ${duration(step.start_ms)}`,
    sent !== null && `${count(sent)} tokens in`,
    sent !== null && cached !== null && `${share(cached, sent)} cached`,
    hitsOf(step),
    written !== null && `${count(written)} out`,
    step.dollars !== null && dollars(step.dollars),
    step.effect && `effect: ${step.effect}`,
    step.rules.length > 0 &&
      `${step.rules.length > 1 ? "rules" : "rule"}: ${step.rules.join(", ")}`,
  ]
    .filter(Boolean)
    .join(" · ");
}

function Detail({ text }: { text: string }) {
  if (text.length <= SHORT_DETAIL && !text.includes("\n")) return <p>{text}</p>;
  return (
    <details>
      <summary>{text.slice(0, SHORT_DETAIL)}</summary>
      <pre class="sheet-text">{text}</pre>
    </details>
  );
}

export function StepRow({ runId, step, span }: { runId: string; step: Step; span: number }) {
  const percent = (ms: number) => `${(100 * ms) / span}%`;
  const place = { left: percent(step.start_ms), width: percent(step.duration_ms ?? 0) };
  // A call that a standing approval covers is "asked" until it ends, though nobody was.
  const status =
    step.status === "asked" && step.outcome === "standing_approval" ? null : step.status;
  return (
    <li data-kind={step.kind} data-tone={toneOf(step.status ?? "")}>
      <div class="timeline-text">
        <div class="sheet-row-title">
          <bdi>{visible(titleOf(step))}</bdi>
          {status && <Tag tone={toneOf(status)}>{status}</Tag>}
          {step.outcome && <Outcome of={step.outcome} prefix="policy: " />}
        </div>
        {step.detail && <Detail text={visible(step.detail)} />}
        <p class="hint">{factsOf(step)}</p>
        {step.run_id && (
          <Link to={`/runs/${step.run_id}`} class="sheet-link">
            Open its run
          </Link>
        )}
        {step.kind === "model" && (
          <DialogButton label="Exact request" title="What the model saw" class="sheet-link" wide>
            {() => <ExactRequest path={`/api/runs/${runId}/requests/${step.seq}`} />}
          </DialogButton>
        )}
      </div>
      <div class="timeline-track" aria-hidden="true">
        <span style={place} />
      </div>
    </li>
  );
}
