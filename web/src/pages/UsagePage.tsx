import { useState } from "preact/hooks";
import type { Grouping } from "../types";
import { useAccount } from "../ui/account";
import { useResource } from "../ui/useResource";
import { Loaded } from "./parts/Loaded";
import { Section, Sheet } from "./parts/Sheet";
import { Switch } from "./parts/Switch";
import { Plots } from "./usage/Plots";
import { Spending } from "./usage/Spending";
import { Tables } from "./usage/Tables";
import "./usage/usage.css";

const GROUPINGS = { model: "Model", agent: "Agent", person: "Person" };
const PERIODS = { 7: "7 days", 30: "30 days", 90: "90 days", 365: "A year" };

export default function UsagePage() {
  const { admin } = useAccount();
  const [whose, setWhose] = useState<"own" | "all">("own");
  return (
    <Sheet
      title="Usage"
      hint="Every request to a model, titles and summaries included. Deleting a chat changes nothing here."
      actions={
        admin && (
          <Switch
            label="Whose usage"
            options={{ own: "Yours", all: "Everyone's" }}
            value={whose}
            onChange={setWhose}
          />
        )
      }
    >
      {/* One's own figures must not pass for everyone's while those load. */}
      <Usage key={whose} own={whose === "own"} />
    </Sheet>
  );
}

function Usage({ own }: { own: boolean }) {
  const [by, setBy] = useState<Grouping>(own ? "model" : "person");
  const [days, setDays] = useState("30");
  const loaded = useResource(`${own ? "/usage/report" : "/admin/usage"}?by=${by}&days=${days}`);
  const groupings = Object.entries(GROUPINGS).filter(([name]) => !own || name !== "person");
  return (
    <Loaded from={loaded}>
      {(report) => (
        <>
          <Spending report={report} own={own} />
          <Section title="By day">
            <div class="usage-choices">
              <Switch
                label="Grouped by"
                options={Object.fromEntries(groupings) as typeof GROUPINGS}
                value={by}
                onChange={setBy}
              />
              <Switch<string> label="Period" options={PERIODS} value={days} onChange={setDays} />
            </div>
            {report.groups.length ? (
              <>
                <Plots report={report} />
                <Tables report={report} heading={GROUPINGS[by]} />
              </>
            ) : (
              <p class="sheet-empty">No model was asked in this period.</p>
            )}
          </Section>
        </>
      )}
    </Loaded>
  );
}
