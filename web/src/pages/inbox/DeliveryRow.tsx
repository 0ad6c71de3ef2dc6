import { Link } from "../../router";
import type { Delivery } from "../../types";
import { moment, plural } from "../parts/format";
import { Row } from "../parts/Rows";
import { Tag, type Tone } from "../parts/Sheet";

const KINDS: Record<Delivery["kind"], string> = {
  report: "A report",
  failure: "Word of a failure",
  decision: "A request to decide",
  notice: "A notice",
};

const STATUSES: Record<Delivery["status"], [words: string, tone?: Tone]> = {
  pending: ["Not sent yet", "wary"],
  sending: ["Sending"],
  sent: ["Sent", "good"],
  failed: ["Failed", "bad"],
  uncertain: ["May have arrived", "wary"],
  dropped: ["No longer needed"],
};

export function DeliveryRow({ delivery, linked }: { delivery: Delivery; linked?: boolean }) {
  const { output, item_id, kind, attempts, detail, created_at } = delivery;
  const [words, tone] = STATUSES[delivery.status];
  return (
    <Row
      title={output}
      tags={<Tag tone={tone}>{words}</Tag>}
      facts={[
        linked && item_id ? <Link to={`/inbox/${item_id}`}>{KINDS[kind]}</Link> : KINDS[kind],
        moment(created_at),
        attempts > 1 && plural(attempts, "attempt"),
        detail,
      ]}
    />
  );
}
