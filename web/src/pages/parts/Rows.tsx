import type { ComponentChildren } from "preact";
import { Loaded, type Resource } from "./Loaded";

export function Rows<T>(props: {
  list: Resource<T[]> & { more?: () => void };
  empty: string;
  loading?: string;
  children: (item: T) => ComponentChildren;
}) {
  return (
    <>
      <Loaded from={props.list} loading={props.loading}>
        {(items) =>
          items.length ? (
            <ul class="sheet-rows">{items.map(props.children)}</ul>
          ) : (
            <p class="sheet-empty">{props.empty}</p>
          )
        }
      </Loaded>
      {props.list.more && (
        <button type="button" onClick={props.list.more}>
          Show more
        </button>
      )}
    </>
  );
}

export function Row(props: {
  title: ComponentChildren;
  tags?: ComponentChildren;
  facts?: ComponentChildren[];
  /** What takes the whole width, under the title and the buttons. */
  below?: ComponentChildren;
  children?: ComponentChildren;
}) {
  return (
    <li>
      <div class="sheet-row-text">
        <div class="sheet-row-title">
          <bdi>{props.title}</bdi>
          {props.tags}
        </div>
        {props.facts && (
          <p class="hint">
            {props.facts.filter(Boolean).flatMap((fact, at) => (at ? [" · ", fact] : [fact]))}
          </p>
        )}
      </div>
      {props.children && <div class="sheet-row-buttons">{props.children}</div>}
      {props.below && <div class="sheet-row-below">{props.below}</div>}
    </li>
  );
}
