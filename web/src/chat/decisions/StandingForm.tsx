import type { Decision } from "../../types";
import { Form, type Values } from "../../ui/Form";
import { Choice, Ticks } from "../../ui/fields";
import { visible } from "../Arguments";
import { settle } from "./settle";
import { reachesAnyHost, shownArguments, usualPins } from "./shell";

/** Each run of a schedule has a new chat, so where there is a schedule it is the default. */
const SCOPES: [string, string][] = [
  ["schedule", "For this schedule"],
  ["chat", "In this chat"],
  ["always", "Always"],
];

export default function StandingForm({ decision }: { decision: Decision }) {
  const names = Object.keys(shownArguments(decision));
  const approve = (values: Values) =>
    settle(decision, {
      verdict: "approve",
      standing: { scope: values.text("scope"), pin: values.all("pin") },
    });
  return (
    <div class="decision-form">
      <Form action="Approve and don't ask again" onSubmit={approve}>
        <Choice
          label="Where it holds"
          name="scope"
          options={SCOPES.filter(([scope]) => decision.scopes.includes(scope))}
        />
        {names.length > 0 && (
          <Ticks
            label="Pinned arguments"
            name="pin"
            hint="A later call must have the same values for these. The others can be anything."
            options={names.map((name) => ({ name, label: visible(name) }))}
            initial={usualPins(decision)}
          />
        )}
        <p class="hint">
          {reachesAnyHost(decision)
            ? "This command names no hosts, so the approval does not hold once a chat has read untrusted content, which includes this command's output."
            : "Once a chat has read untrusted content, it holds only where each destination is pinned or typed by you."}
        </p>
      </Form>
    </div>
  );
}
