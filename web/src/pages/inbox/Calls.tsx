import { visible } from "../../chat/Arguments";
import type { ItemEvidence } from "../../types";
import { Section, Tag } from "../parts/Sheet";

export function Calls({ evidence }: { evidence: ItemEvidence[] }) {
  return (
    <Section
      title="Evidence"
      hint="The calls that the ledger recorded, whatever the report says. The timeline has them in full."
    >
      {evidence.length ? (
        <ul class="sheet-rows inbox-evidence">
          {evidence.map(({ tool, effect, status, excerpt, arguments: given }, at) => (
            <li key={at}>
              <div class="sheet-row-title">
                <bdi>{visible(tool)}</bdi>
                {status !== "ok" && <Tag tone="bad">{status}</Tag>}
                {effect !== "read" && <Tag>{effect}</Tag>}
              </div>
              <code>{visible(given)}</code>
              {excerpt && <pre class="sheet-text">{visible(excerpt)}</pre>}
            </li>
          ))}
        </ul>
      ) : (
        <p class="sheet-empty">No tool has fetched or done anything.</p>
      )}
    </Section>
  );
}
