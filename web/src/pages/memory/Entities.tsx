import { useState } from "preact/hooks";
import { CHATS_CHANGED } from "../../chat/finding/lists";
import { Link, useQuery } from "../../router";
import { useEvent } from "../../ui/useEvent";
import { Loaded } from "../parts/Loaded";
import { Section } from "../parts/Sheet";
import { Switch } from "../parts/Switch";
import { useList } from "../parts/useList";
import { MemoryRows } from "./MemoryRows";
import { EntityLink } from "./RelationLines";

const DEPTHS = { 1: "Direct", 2: "Two steps", 3: "Three steps" } as Record<string, string>;

function Walk({ entity }: { entity: string }) {
  const [depth, setDepth] = useState("2");
  return (
    <Section
      title={entity}
      hint={<Link to="/memory?view=entities">All entities</Link>}
      actions={<Switch label="How far" options={DEPTHS} value={depth} onChange={setDepth} />}
    >
      <MemoryRows
        path={`/memories/graph?${new URLSearchParams({ entity, depth })}`}
        empty="No memory that holds has a relation to this."
      />
    </Section>
  );
}

export function Entities() {
  const entity = useQuery("entity");
  const entities = useList("/memories/entities");
  useEvent(CHATS_CHANGED, entities.reload);
  if (entity) return <Walk entity={entity} />;
  return (
    <Loaded from={entities}>
      {(names) =>
        names.length ? (
          <nav class="actions" aria-label="Entities">
            {names.map((name) => (
              <EntityLink key={name} name={name} />
            ))}
          </nav>
        ) : (
          <p class="sheet-empty">The people and things that relations name will be listed here.</p>
        )
      }
    </Loaded>
  );
}
