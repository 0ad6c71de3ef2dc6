import { useState } from "preact/hooks";
import { post } from "../../api";
import { Link } from "../../router";
import type { Output } from "../../types";
import { useAccount } from "../../ui/account";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";
import { Row, Rows } from "../parts/Rows";
import { Section, Tag } from "../parts/Sheet";
import { useList } from "../parts/useList";
import { DeliveryRow } from "./DeliveryRow";
import { useLive } from "./useLive";

function OutputRow({ output, onSent }: { output: Output; onSent: () => unknown }) {
  const { name, service, own } = output;
  const [sent, setSent] = useState(false);
  const test = useAction(async () => {
    setSent(false);
    await post(`/outputs/${encodeURIComponent(name)}/test`);
    await onSent();
    setSent(true);
  });
  return (
    <Row
      title={name}
      tags={output.default && <Tag tone="good">Usual</Tag>}
      facts={[
        service,
        own ? "yours alone" : "shared with others",
        output.default
          ? "gets whatever needs you, and reports that name no other output"
          : "used only where it is named",
      ]}
      below={
        <>
          <p class="hint" role="status">
            {sent && "The deliveries below show how the test went."}
          </p>
          <Problem text={test.error} />
        </>
      }
    >
      <button
        type="button"
        class="quiet"
        aria-label={`Send a test to ${name}`}
        onClick={() => test.busy || test.run()}
      >
        Send a test
      </button>
    </Row>
  );
}

export function Outputs() {
  const { admin } = useAccount();
  const outputs = useList("/outputs");
  const deliveries = useLive(useList("/outputs/deliveries?limit=20"));
  return (
    <>
      {outputs.data?.length === 0 ? (
        <p>
          You have no outputs, so reports stay in the inbox.{" "}
          {admin ? <Link to="/admin/settings/outputs">Add an output</Link> : "An admin can add one"}{" "}
          to get them by ntfy, Zulip or mail, or in a folder of notes.
        </p>
      ) : (
        <Rows list={outputs} empty="">
          {(output) => <OutputRow key={output.name} output={output} onSent={deliveries.reload} />}
        </Rows>
      )}
      <Section title="Recent deliveries">
        <Rows list={deliveries} empty="Nothing has been sent yet.">
          {(delivery) => <DeliveryRow key={delivery.id} delivery={delivery} linked />}
        </Rows>
      </Section>
    </>
  );
}
