import { useState } from "preact/hooks";
import { useLists } from "../../chat/finding/lists";
import { Choice } from "../../ui/fields";

/** With no `initial`, the choice can be left to Freehold. */
export function AgentChoice({ initial }: { initial?: string }) {
  const agents = useLists().options.data?.agents ?? [];
  const [chosen, setChosen] = useState(initial);
  // A schedule can name an agent that is not listed, and editing it must not swap that.
  const names = new Set([initial ?? "", ...agents.map(({ name }) => name)]);
  return (
    <Choice
      label="Agent"
      name="agent"
      hint={agents.find(({ name }) => name === chosen)?.description}
      options={[...names].map((name) => [name, name || "Let Freehold choose"])}
      onChange={setChosen}
    />
  );
}
