import { useState } from "preact/hooks";
import { Arguments, visible } from "../../chat/Arguments";
import type { Replay, ReplayedCall } from "../../types";
import { count, day, plural } from "../parts/format";
import { Outcome } from "../parts/Outcome";
import { Row } from "../parts/Rows";
import { RuleRows } from "./Rules";

const PAGE = 25;

function ChangeRow({ change }: { change: ReplayedCall }) {
  return (
    <Row
      title={visible(change.tool)}
      tags={
        <>
          <Outcome of={change.before} />
          <span class="hint">becomes</span>
          <Outcome of={change.after} />
        </>
      }
      facts={[
        change.owner,
        day(change.at),
        `rules: ${change.rules_before.join(", ")} → ${change.rules_after.join(", ")}`,
        // Leaving the page would lose the draft.
        change.run_id && (
          <a key="run" href={`/runs/${change.run_id}`} target="_blank" rel="noopener">
            Timeline
          </a>
        ),
      ]}
      below={change.arguments && <Arguments values={change.arguments} />}
    />
  );
}

export function Replayed(props: {
  replay: Replay;
  texts: Record<string, string>;
  days: number;
  stale: boolean;
}) {
  const { calls, changed, changes, rules } = props.replay;
  const [limit, setLimit] = useState(PAGE);
  const own = rules.filter((rule) => !rule.agent && rule.file in props.texts);
  return (
    <>
      <div role="status" class="policy-verdict">
        <strong>
          {count(changed)} of {plural(calls, "outcome")} would change
        </strong>
        <p class="hint">
          Over the last {plural(props.days, "day")}.
          {props.replay.only_own_calls &&
            " A rule from this page reads what calls say, so only your own calls were tried."}
          {changed > changes.length && ` The newest ${count(changes.length)} are listed.`}
          {props.stale && " You have edited the draft since, so replay it again."}
        </p>
      </div>
      <div class="policy-group">
        <h3>What the draft says</h3>
        {own.length ? (
          <RuleRows label="What the draft says" rules={own} />
        ) : (
          <p class="hint">It has no rules, so only the others above apply.</p>
        )}
      </div>
      {changes.length > 0 && (
        <div class="policy-group">
          <h3>What would change</h3>
          <ul class="sheet-rows" aria-label="What would change">
            {changes.slice(0, limit).map((change, at) => (
              <ChangeRow key={at} change={change} />
            ))}
          </ul>
        </div>
      )}
      {changes.length > limit && (
        <button type="button" onClick={() => setLimit(limit * 4)}>
          Show more
        </button>
      )}
    </>
  );
}
