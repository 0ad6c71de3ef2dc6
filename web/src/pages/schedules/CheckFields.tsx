import { useState } from "preact/hooks";
import type { Check } from "../../types";
import type { Values } from "../../ui/Form";
import { Choice, Prose, Text } from "../../ui/fields";

const CONDITIONS = {
  always: "Every time",
  changes: "When a tool's result changes",
  contains: "When a tool's result contains a phrase",
  lacks: "When a tool's result lacks a phrase",
};

function conditionOf(check: Check | null) {
  if (!check) return "always";
  if (check.contains) return "contains";
  return check.lacks ? "lacks" : "changes";
}

function argumentsIn(text: string): Check["arguments"] {
  try {
    const parsed = JSON.parse(text.trim() || "{}");
    if (parsed?.constructor === Object) return parsed;
  } catch {
    // The parser's own words would not say which field is meant.
  }
  throw new Error('The arguments of the check must be a JSON object, such as {"query": "up"}.');
}

export function checkOf(values: Values): Check | null {
  const condition = values.text("condition");
  if (condition === "always") return null;
  const check = {
    tool: values.text("tool").trim(),
    arguments: argumentsIn(values.text("arguments")),
  };
  return condition === "changes" ? check : { ...check, [condition]: values.text("phrase") };
}

export function CheckFields({ initial }: { initial: Check | null }) {
  const [condition, setCondition] = useState<string>(conditionOf(initial));
  return (
    <>
      <Choice
        label="Ask the model"
        name="condition"
        hint="A check calls one of the agent's tools first. If it finds nothing to do, the run costs no tokens."
        options={Object.entries(CONDITIONS)}
        initial={condition}
        onChange={setCondition}
      />
      {condition !== "always" && (
        <>
          <div class="sheet-pair">
            <Text label="Tool" name="tool" initial={initial?.tool} required />
            {condition !== "changes" && (
              <Text
                label="Phrase"
                name="phrase"
                initial={initial?.contains ?? initial?.lacks ?? ""}
                required
              />
            )}
          </div>
          <div class="sheet-source">
            <Prose
              label="Arguments"
              name="arguments"
              hint="As JSON."
              initial={JSON.stringify(initial?.arguments ?? {})}
              rows={2}
            />
          </div>
        </>
      )}
    </>
  );
}
