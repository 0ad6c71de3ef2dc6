import type { ComponentChildren } from "preact";

const HIDDEN = /(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;
/** Deeper than this, indentation would leave a phone no room for the text. */
const MAX_DEPTH = 4;

/** Characters that reorder or hide text would let a command look like another. */
export const visible = (text: string) =>
  text.replace(HIDDEN, (c) => `\\u{${c.codePointAt(0)?.toString(16)}}`);

function Value({ value, depth }: { value: unknown; depth: number }) {
  if (typeof value === "string" && value.trim()) return <>{visible(value)}</>;
  const entries = value && typeof value === "object" ? Object.entries(value) : [];
  if (!entries.length || depth > MAX_DEPTH)
    return <span class="literal">{visible(JSON.stringify(value))}</span>;
  if (Array.isArray(value))
    return (
      <ul>
        {entries.map(([at, inner]) => (
          <li key={at}>
            <Value value={inner} depth={depth + 1} />
          </li>
        ))}
      </ul>
    );
  return (
    <dl>
      {entries.map(([name, inner]) => (
        <div key={name}>
          <dt>{visible(name)}:</dt>{" "}
          <dd>
            <Value value={inner} depth={depth + 1} />
          </dd>
        </div>
      ))}
    </dl>
  );
}

export function Arguments(props: {
  values: Record<string, unknown>;
  /** What to say under an argument's value. */
  note?: (name: string) => ComponentChildren;
}) {
  const entries = Object.entries(props.values);
  if (!entries.length) return null;
  return (
    <dl class="arguments">
      {entries.map(([name, value]) => (
        <div key={name}>
          <dt>{visible(name)}</dt>
          <dd>
            <Value value={value} depth={1} />
            {props.note?.(name)}
          </dd>
        </div>
      ))}
    </dl>
  );
}
