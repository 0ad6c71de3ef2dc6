import type { DataClass } from "../../types";
import { Choice } from "../../ui/fields";
import { Tag } from "./Sheet";

/** Lowest first. */
export const CLASSES: Record<DataClass, string> = {
  public: "Public",
  private: "Private",
  "local-only": "Local only",
};

/** The default class goes without saying. */
export function ClassTag({ of }: { of: DataClass }) {
  if (of === "private") return null;
  return <Tag tone={of === "local-only" ? "wary" : undefined}>{CLASSES[of]}</Tag>;
}

export function ClassChoice(props: {
  hint?: string;
  initial?: DataClass;
  lowest?: DataClass;
  onChange?: (value: DataClass) => void;
}) {
  const lowest = Object.keys(CLASSES).indexOf(props.lowest ?? "public");
  return (
    <Choice
      label="Data class"
      name="data_class"
      hint={props.hint}
      options={Object.entries(CLASSES).slice(lowest)}
      initial={props.initial ?? "private"}
      onChange={(value) => props.onChange?.(value as DataClass)}
    />
  );
}
