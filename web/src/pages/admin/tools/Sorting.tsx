import { useLayoutEffect, useRef } from "preact/hooks";
import { visible } from "../../../chat/Arguments";
import type { SortedTool } from "../../../types";

/** A server's tools in two lists, with a button on each that moves it across. */
export function Sorting(props: {
  tools: SortedTool[];
  reading: string[];
  onChange: (reading: string[]) => void;
}) {
  const { tools, reading, onChange } = props;
  const box = useRef<HTMLDivElement>(null);
  const moved = useRef<string | null>(null);
  // The button that was pressed is now in the other list, and the keyboard follows it there.
  useLayoutEffect(() => {
    const buttons = [...(box.current?.querySelectorAll("button") ?? [])];
    buttons.find(({ value }) => value === moved.current)?.focus();
    moved.current = null;
  }, [reading]);
  const move = (name: string) => {
    moved.current = name;
    onChange(reading.includes(name) ? reading.filter((one) => one !== name) : [...reading, name]);
  };
  const side = (title: string, hint: string, other: string, reads: boolean) => {
    const listed = tools.filter(({ name }) => reading.includes(name) === reads);
    return (
      <fieldset>
        <legend>
          {title} ({listed.length})
        </legend>
        <p class="hint">{hint}</p>
        <ul aria-label={title}>
          {listed.map(({ name, description, hinted_read_only: hinted }) => (
            <li key={name}>
              <bdi>{visible(name)}</bdi>
              <button
                type="button"
                value={name}
                aria-label={`Move ${name} to the tools that ${other}`}
                onClick={() => move(name)}
              >
                Move
              </button>
              <p class="hint" title={description}>
                {visible(description)}
              </p>
              {reads && !hinted && (
                <p class="field-problem">The server does not say that this only reads.</p>
              )}
            </li>
          ))}
        </ul>
      </fieldset>
    );
  };
  return (
    <div ref={box} class="server-sorting">
      {side("Tools that read", "These run without asking.", "change things", true)}
      {side("Tools that change things", "Freehold asks before each use.", "read", false)}
      <p class="hint">
        The server's own hints suggest a side for each tool. What you confirm stays the rule,
        whatever the server says later.
      </p>
    </div>
  );
}
