import { useState } from "preact/hooks";
import type { Values } from "../../ui/Form";
import { Choice, Ticks } from "../../ui/fields";
import { useList } from "../parts/useList";

export function outputsOf(values: Values): string[] | null {
  return values.text("reports") === "usual" ? null : values.all("outputs");
}

export function OutputFields({ initial }: { initial: string[] | null }) {
  const outputs = useList("/outputs").data ?? [];
  const [choice, setChoice] = useState(initial ? (initial.length ? "chosen" : "none") : "usual");
  const usual = outputs.filter((output) => output.default).map(({ name }) => name);
  // One that is gone stays in view, so that saving does not drop it unseen.
  const names = [...new Set([...outputs.map(({ name }) => name), ...(initial ?? [])])];
  const options: [string, string][] = [
    ["usual", `My usual outputs (${usual.join(", ") || "none yet"})`],
    ["none", "Only the inbox"],
  ];
  return (
    <>
      <Choice
        label="Reports go to"
        name="reports"
        options={names.length ? [...options, ["chosen", "Outputs that I choose"]] : options}
        initial={choice}
        onChange={setChoice}
      />
      {choice === "chosen" && (
        <Ticks
          label="Outputs"
          name="outputs"
          options={names.map((name) => ({ name }))}
          initial={initial ?? usual}
        />
      )}
    </>
  );
}
