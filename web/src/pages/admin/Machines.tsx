import type { Reply } from "../../routes";
import type { ClusterNode } from "../../types";
import { usePoll } from "../../ui/usePoll";
import { useResource } from "../../ui/useResource";
import { duration, moment } from "../parts/format";
import { Row } from "../parts/Rows";
import { Section, Tag } from "../parts/Sheet";

type Sharing = Reply<"/admin/machines">;

/** Each says every second that it is alive. */
const SILENT_MS = 5000;

const WORKSPACES: Record<Sharing["workspaces"], string> = {
  home: "All of Freehold's processes use one home folder, which holds the workspaces.",
  copying: "A machine has joined. It starts work once the workspaces are copied to the bucket.",
  bucket: "Workspaces are saved to the bucket, so any machine can take over from another.",
};

function Process({ node, home }: { node: ClusterNode; home: string | false }) {
  const { id, role, machine, version, started_at, silent_ms, draining } = node;
  const since = `since ${moment(new Date(started_at).toISOString())}`;
  return (
    <Row
      title={`${role} on ${machine}`}
      tags={
        silent_ms > SILENT_MS ? (
          <Tag tone="bad">Silent for {duration(silent_ms)}</Tag>
        ) : (
          draining && <Tag tone="wary">Stopping</Tag>
        )
      }
      facts={[home, `Version ${version}`, since, id]}
    />
  );
}

function HowToAdd({ has_postgres, has_bucket }: Sharing) {
  return (
    <details class="sheet-steps">
      <summary>Add a machine</summary>
      <ol>
        {!has_postgres && (
          <li>
            Move Freehold's data to PostgreSQL and an S3 bucket that every machine can reach. To see
            how, run <code>freehold move --help</code> on this machine.
          </li>
        )}
        {has_postgres && !has_bucket && (
          <li>
            Name an S3 bucket that every machine can reach under <code>[library.s3]</code> in{" "}
            <code>freehold.toml</code>, and restart Freehold.
          </li>
        )}
        <li>
          On a machine that runs Freehold now, run <code>freehold machine add</code>. It prints two
          lines: the database's address and a secret. They are never shown on this page.
        </li>
        <li>
          Install the same version of Freehold on the new machine, set those two variables there,
          and run <code>freehold worker</code>. It needs no shared folder and no settings.
        </li>
        <li>The new machine appears in this list.</li>
      </ol>
    </details>
  );
}

export function Machines({ nodes }: { nodes: ClusterNode[] }) {
  const { data, reload } = useResource("/admin/machines");
  usePoll(reload, { everyMs: 5000 });
  const homes = [...new Set(nodes.map((node) => node.home))];
  return (
    <Section title="Machines" hint={data && WORKSPACES[data.workspaces]}>
      <ul class="sheet-rows">
        {nodes.map((node) => (
          <Process
            key={node.id}
            node={node}
            home={homes.length > 1 && `Home ${homes.indexOf(node.home) + 1} of ${homes.length}`}
          />
        ))}
      </ul>
      {data && <HowToAdd {...data} />}
    </Section>
  );
}
