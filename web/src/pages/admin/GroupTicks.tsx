import type { Group } from "../../types";
import { Ticks } from "../../ui/fields";

/** The group that an account and a local model start in. */
export const MEMBERS = "members";

/** A group that is held but not defined is offered too, or saving would drop it. */
export function GroupTicks(props: { groups: Group[]; initial?: string[]; hint?: string }) {
  const options = new Map((props.initial ?? []).map((name) => [name, ""]));
  for (const { name, grants } of props.groups) options.set(name, grants.join(", ") || "No grants");
  return (
    <Ticks
      label="Groups"
      name="groups"
      hint={options.size ? props.hint : "There are no groups yet."}
      options={[...options].map(([name, description]) => ({ name, description }))}
      initial={props.initial}
    />
  );
}
