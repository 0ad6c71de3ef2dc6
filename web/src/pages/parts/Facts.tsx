import type { ComponentChildren } from "preact";

/** Those without a value are left out. */
export function Facts({ values }: { values: Record<string, ComponentChildren> }) {
  return (
    <dl class="sheet-facts">
      {Object.entries(values).map(
        ([name, value]) =>
          value && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}
