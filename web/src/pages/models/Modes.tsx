import type { Host, Mode, ModeRules } from "../../types";
import { plural } from "../parts/format";
import { Row } from "../parts/Rows";
import { Section, Tag } from "../parts/Sheet";
import { changeHost, useChange } from "./useChange";

function profilesOf({ profiles }: ModeRules) {
  if (profiles.includes("*")) return "Freehold may load any model.";
  return profiles.length
    ? `Freehold may load only ${profiles.join(", ")}.`
    : "Freehold loads no model, and stops those that are loaded.";
}

const inWords = (rules: ModeRules) =>
  [
    profilesOf(rules),
    rules.concurrency
      ? `This machine takes ${plural(rules.concurrency, "call")} at a time.`
      : "Each model takes as many calls as it can.",
    rules.background ? "Background work runs." : "Background work, such as tasks, waits.",
  ].join(" ");

function ModeRow({ mode, host }: { mode: Mode; host: Host }) {
  const { button, problem } = useChange(mode);
  const current = mode === host.mode;
  return (
    <Row
      title={mode.charAt(0).toUpperCase() + mode.slice(1)}
      tags={current && <Tag tone="good">Current</Tag>}
      facts={[inWords(host.modes[mode] as ModeRules)]}
      below={problem}
    >
      {!current && button("Switch", () => changeHost({ mode }))}
    </Row>
  );
}

export function Modes({ host }: { host: Host }) {
  return (
    <Section
      title="Host mode"
      hint="How much of this machine Freehold may use. A switch holds at once, for everyone, and deferred work goes on when it is allowed again."
    >
      <ul class="sheet-rows">
        {(Object.keys(host.modes) as Mode[]).map((mode) => (
          <ModeRow key={mode} mode={mode} host={host} />
        ))}
      </ul>
    </Section>
  );
}
