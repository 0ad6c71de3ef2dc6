import { Link } from "../../router";
import type { Item } from "../../types";
import { Markdown } from "../../ui/Markdown";
import { ClassTag } from "../parts/DataClass";
import { moment } from "../parts/format";
import { Row, Rows } from "../parts/Rows";
import { Tag } from "../parts/Sheet";
import { useList } from "../parts/useList";
import { Ratings, Retry } from "./ItemActions";
import { useLive } from "./useLive";
import { originOf, StateTag } from "./words";

const SHOWN_LINES = 8;
const SHOWN_CHARACTERS = 600;

function ReportStart({ item, report }: { item: Item; report: string }) {
  const lines = report.split("\n", SHOWN_LINES).join("\n");
  // Half an address must not become a link.
  const shown =
    lines.length > SHOWN_CHARACTERS
      ? `${lines.slice(0, SHOWN_CHARACTERS).replace(/\s\S*$/, "")}…`
      : lines;
  return (
    <div class="inbox-report">
      <Markdown text={shown} />
      {shown !== report.trimEnd() && shown !== report && (
        <Link to={`/inbox/${item.id}`}>Read the whole report</Link>
      )}
    </div>
  );
}

function Outcome({ item }: { item: Item }) {
  if (item.state === "reported")
    return (
      <>
        <ReportStart item={item} report={item.report ?? ""} />
        {item.way !== "reminder" && <Ratings item={item} />}
      </>
    );
  if (item.state === "cancelled")
    return (
      <>
        {item.error && <p class="hint">{item.error}</p>}
        {item.report && <ReportStart item={item} report={item.report} />}
      </>
    );
  if (item.state !== "failed") return item.deferred && <p class="hint">{item.deferred}</p>;
  return (
    <>
      <p class="sheet-excerpt inbox-error">{item.error}</p>
      {!item.dismissed && <Retry item={item} />}
    </>
  );
}

export function ItemRows({ query, empty }: { query: string; empty: string }) {
  const items = useLive(useList(`/inbox?limit=20${query && `&${query}`}`));
  return (
    <Rows list={items} empty={empty}>
      {(item) => (
        <Row
          key={item.id}
          title={<Link to={`/inbox/${item.id}`}>{item.title || "Untitled"}</Link>}
          tags={
            <>
              {item.unread ? <Tag tone="good">New</Tag> : <StateTag item={item} />}
              <ClassTag of={item.labels.data_class} />
            </>
          }
          facts={[originOf(item), item.way !== "reminder" && item.agent, moment(item.created_at)]}
          below={<Outcome item={item} />}
        />
      )}
    </Rows>
  );
}
