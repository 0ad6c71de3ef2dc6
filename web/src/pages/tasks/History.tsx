import { Link } from "../../router";
import type { Review, Task, TaskDelivery } from "../../types";
import { moment, plural } from "../parts/format";
import { Row } from "../parts/Rows";
import { Section, Tag, type Tone } from "../parts/Sheet";

export function Checkpoints({ notes }: { notes: Task["checkpoints"] }) {
  return (
    <Section title="Checkpoints" hint="The agent's own notes, newest first.">
      <ul class="sheet-rows">
        {notes.toReversed().map(({ at, text }, place) => (
          <Row key={place} title={text} facts={[moment(at)]} />
        ))}
      </ul>
    </Section>
  );
}

function Verdict({ findings }: Pick<Review, "findings">) {
  if (!findings) return <Tag tone="bad">No verdict</Tag>;
  if (!findings.length) return <Tag tone="good">No findings</Tag>;
  return <Tag tone="wary">{plural(findings.length, "finding")}</Tag>;
}

export function Reviews({ reviews }: { reviews: Review[] }) {
  return (
    <Section
      title="Reviews"
      hint="Each is by a fresh agent, which saw the assignment and the work."
    >
      <ul class="sheet-rows">
        {reviews.map(({ run, findings, answer }, at) => (
          <Row
            key={run}
            title={<Link to={`/runs/${run}`}>Review {at + 1}</Link>}
            tags={<Verdict findings={findings} />}
            below={
              <>
                {Boolean(findings?.length) && (
                  <ul class="task-findings">
                    {findings?.map((finding, place) => (
                      <li key={place}>{finding}</li>
                    ))}
                  </ul>
                )}
                {answer && <p class="hint">The answer to it: {answer}</p>}
              </>
            }
          />
        ))}
      </ul>
    </Section>
  );
}

const DELIVERIES: Record<TaskDelivery["status"], [meaning: string, tone?: Tone]> = {
  pending: ["It has not arrived yet"],
  sending: ["It has not arrived yet"],
  sent: ["It was taken", "good"],
  failed: ["It did not arrive", "bad"],
  uncertain: ["It may have arrived, and is not sent again", "wary"],
};

export function Deliveries({ deliveries }: { deliveries: TaskDelivery[] }) {
  return (
    <Section title="Return events" hint="The return address is told only the task's id and state.">
      <ul class="sheet-rows">
        {deliveries.map(({ id, state, status, attempts, detail }) => {
          const [meaning, tone] = DELIVERIES[status];
          return (
            <Row
              key={id}
              title={`Task is ${state.replaceAll("_", " ")}`}
              tags={<Tag tone={tone}>{status}</Tag>}
              facts={[meaning, attempts > 1 && plural(attempts, "attempt"), detail]}
            />
          );
        })}
      </ul>
    </Section>
  );
}
