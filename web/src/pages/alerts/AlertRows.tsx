import { Arguments, visible } from "../../chat/Arguments";
import { useLive } from "../inbox/useLive";
import { moment, plural } from "../parts/format";
import { Row, Rows } from "../parts/Rows";
import { Tag } from "../parts/Sheet";
import { useList } from "../parts/useList";

export function AlertRows({ investigation }: { investigation: string }) {
  const alerts = useLive(useList(`/alerts?investigation=${investigation}&limit=20`));
  return (
    <Rows list={alerts} empty="It has no alerts.">
      {({ id, started, labels: { alertname, ...labels }, annotations, repeats, resolved_at }) => (
        <Row
          key={id}
          title={visible(alertname || "Unnamed")}
          tags={resolved_at ? <Tag tone="good">Resolved</Tag> : <Tag tone="bad">Firing</Tag>}
          facts={[
            // The sender wrote it, and it need not be a time.
            Date.parse(started) > 0 && `since ${moment(started)}`,
            resolved_at && `until ${moment(resolved_at)}`,
            repeats > 0 && plural(repeats, "repeat"),
          ]}
          below={
            <>
              <Arguments values={labels} />
              <Arguments values={annotations} />
            </>
          }
        />
      )}
    </Rows>
  );
}
