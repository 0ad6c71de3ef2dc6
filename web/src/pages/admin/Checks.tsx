import type { Finding } from "../../types";
import { Problem } from "../../ui/Problem";
import { duration, plural } from "../parts/format";
import { Row } from "../parts/Rows";
import { Section, Tag } from "../parts/Sheet";
import { useChecks } from "./useChecks";

const TAGS = {
  ok: <Tag tone="good">Works</Tag>,
  note: <Tag tone="wary">Note</Tag>,
  fail: <Tag tone="bad">Fails</Tag>,
};

const capital = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

export function Checks() {
  const { checks, error, attempt, attemptAll } = useChecks();
  const busy = checks.filter(([, finding]) => !finding).length;
  const failing = checks.filter(([, finding]) => finding?.status === "fail");
  const verdict = failing.length
    ? `Failing: ${failing.map(([name]) => name).join(", ")}.`
    : !busy && !error && checks.length > 0 && "Nothing failed.";
  return (
    <Section
      title="Checks"
      hint="Each path is tried from end to end. What costs money or sends a message waits until you ask."
      actions={
        <button type="button" aria-disabled={busy > 0} onClick={() => busy || attemptAll()}>
          Check again
        </button>
      }
    >
      <Problem text={error} />
      <p role="status">
        {verdict} {busy > 0 && `Waiting for ${plural(busy, "check")}.`}
      </p>
      {checks.length > 0 && (
        <ul class="sheet-rows">
          {checks.map(([name, finding]) =>
            finding ? (
              <Found key={name} {...finding} onThorough={() => attempt([name], true)} />
            ) : (
              <Row key={name} title={capital(name)} tags={<Tag>Trying</Tag>} />
            ),
          )}
        </ul>
      )}
    </Section>
  );
}

function Found(props: Finding & { onThorough: () => void }) {
  const { name, status, detail, remedy, untried, seconds } = props;
  return (
    <Row
      title={capital(name)}
      tags={TAGS[status]}
      facts={[
        detail,
        seconds >= 1 && duration(seconds * 1000),
        untried && `A full try ${untried}.`,
      ]}
      below={
        remedy && (
          <p>
            <strong>To mend:</strong> {remedy}
          </p>
        )
      }
    >
      {untried && (
        <button type="button" aria-label={`Try ${name} in full`} onClick={props.onThorough}>
          Try in full
        </button>
      )}
    </Row>
  );
}
