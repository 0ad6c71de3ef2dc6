import { useState } from "preact/hooks";
import { visible } from "../../chat/Arguments";
import type { ToolServer } from "../../types";
import { count, plural } from "../parts/format";
import { Tag } from "../parts/Sheet";

const PAGE = 50;
const FEW = 8;

export function ToolList({ server }: { server: ToolServer }) {
  const [open, setOpen] = useState(false);
  const reads = server.tools.filter((tool) => tool.effect === "read").length;
  return (
    <details class="tool-list" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        {plural(server.tools.length, "tool")}, {count(reads)} read-only
      </summary>
      {open && <Found server={server} />}
    </details>
  );
}

function Found({ server }: { server: ToolServer }) {
  const [{ query, limit }, setView] = useState({ query: "", limit: PAGE });
  const words = query.toLowerCase().split(/\s+/);
  const found = server.tools
    .map((tool) => ({ ...tool, name: tool.name.replace(`${server.name}__`, "") }))
    .filter((tool) => {
      const text = `${tool.name} ${tool.description}`.toLowerCase();
      return words.every((word) => text.includes(word));
    });
  const search = `Search the tools of ${server.name}`;
  return (
    <>
      {server.tools.length > FEW && (
        <input
          type="search"
          aria-label={search}
          placeholder={search}
          onInput={(event) => setView({ query: event.currentTarget.value, limit: PAGE })}
        />
      )}
      <p class="hint" role="status">
        {query && `${plural(found.length, "tool")} found`}
      </p>
      {found.length > 0 && (
        <ul aria-label={`Tools of ${server.name}`} tabIndex={0}>
          {found.slice(0, limit).map((tool) => (
            <li key={tool.name}>
              <div class="sheet-row-title">
                <bdi>{visible(tool.name)}</bdi>
                {tool.effect === "read" ? <Tag>Read-only</Tag> : <Tag tone="wary">Asks first</Tag>}
              </div>
              <p class="hint">{visible(tool.description)}</p>
            </li>
          ))}
        </ul>
      )}
      {found.length > limit && (
        <button type="button" class="quiet" onClick={() => setView({ query, limit: limit * 3 })}>
          Show more ({count(found.length - limit)} left)
        </button>
      )}
    </>
  );
}
