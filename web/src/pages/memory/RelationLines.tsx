import { Link } from "../../router";
import type { Memory } from "../../types";

export function EntityLink({ name }: { name: string }) {
  return (
    <Link to={`/memory?${new URLSearchParams({ view: "entities", entity: name })}`} class="entity">
      {name}
    </Link>
  );
}

export function RelationLines({ of }: { of: Memory }) {
  return (
    <>
      {of.relations.map(({ subject, predicate, object }, at) => (
        <p key={at} class="hint">
          <EntityLink name={subject} /> {predicate} <EntityLink name={object} />
        </p>
      ))}
    </>
  );
}
