import type { Rule } from "../../types";
import { Outcome } from "../parts/Outcome";
import { Row } from "../parts/Rows";
import { Tag } from "../parts/Sheet";

/** `files` names the operator's files, and `policies` those that were saved on the page. */
export function Rules(props: { rules: Rule[]; files: string[]; policies: string[] }) {
  const { rules, files, policies } = props;
  const from = (names: string[]) => rules.filter((r) => !r.agent && names.includes(r.file));
  const groups = {
    "Saved on this page": from(policies),
    "From your files, and locked": from(files),
    "Shipped with Freehold": from(["shipped"]),
    "From agents": rules.filter((rule) => rule.agent),
  };
  return (
    <>
      {Object.entries(groups).map(
        ([heading, members]) =>
          members.length > 0 && (
            <div key={heading} class="policy-group">
              <h3>{heading}</h3>
              <RuleRows label={heading} rules={members} />
            </div>
          ),
      )}
    </>
  );
}

export function RuleRows({ label, rules }: { label: string; rules: Rule[] }) {
  return (
    <ul class="sheet-rows" aria-label={label}>
      {rules.map((rule) => (
        <Row
          key={rule.name}
          title={rule.name}
          tags={
            <>
              <Outcome of={rule.kind} />
              {rule.fixed && <Tag>fixed</Tag>}
            </>
          }
          below={
            <>
              <p>{rule.words}</p>
              <details>
                <summary class="hint">
                  Cedar text, {rule.file}:{rule.line}
                </summary>
                <pre class="sheet-text">{rule.text}</pre>
              </details>
            </>
          }
        />
      ))}
    </ul>
  );
}
