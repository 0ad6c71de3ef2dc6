import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { count } from "../parts/format";
import { useSearch } from "../parts/useSearch";

const STEP = 50;

/** A list that may have hundreds of names. A long one shows its first few, and can be searched. */
export function LongList<T extends { name: string }>(props: {
  label: string;
  items: T[];
  first: number;
  empty: string;
  children: (item: T) => ComponentChildren;
}) {
  const { q, field } = useSearch(props.label);
  const [limit, setLimit] = useState(props.first);
  const isLong = props.items.length > props.first;
  const words = isLong ? q.toLowerCase().split(/\s+/) : [];
  const found = props.items.filter(({ name }) =>
    words.every((word) => name.toLowerCase().includes(word)),
  );
  return (
    <div class="models-listed">
      {isLong && field}
      {found.length ? (
        <ul class="sheet-rows">{found.slice(0, limit).map(props.children)}</ul>
      ) : (
        <p class="sheet-empty">{props.items.length ? "No name has those words." : props.empty}</p>
      )}
      {found.length > limit && (
        <button type="button" onClick={() => setLimit(limit + STEP)}>
          Show more of the {count(found.length)}
        </button>
      )}
    </div>
  );
}
