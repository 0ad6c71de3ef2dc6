import { useEffect, useState } from "preact/hooks";
import { fetchOrThrow } from "../../transfer";
import { plural } from "../parts/format";
import { Loaded, type Resource } from "../parts/Loaded";
import { Switch } from "../parts/Switch";

interface Sent {
  role: string;
  content?: string | { type: string; text?: string }[] | null;
  reasoning_content?: string;
  tool_calls?: { function: { name: string; arguments: string } }[];
}

interface Body {
  messages?: Sent[];
  tools?: { function: { name: string; description?: string } }[];
}

const VIEWS = { readable: "Readable", raw: "Raw" };

export function ExactRequest({ path }: { path: string }) {
  const [view, setView] = useState<keyof typeof VIEWS>("readable");
  // Kept as text, because parsing it and writing it again would not give the same bytes.
  const [body, setBody] = useState<Resource<string>>({});
  useEffect(() => {
    fetchOrThrow(path)
      .then((response) => response.text())
      .then(
        (data) => setBody({ data }),
        (error) => setBody({ error }),
      );
  }, [path]);

  return (
    <>
      <div class="actions">
        <Switch label="View" options={VIEWS} value={view} onChange={setView} />
        <a class="button quiet" href={path} download="request.json">
          Download
        </a>
      </div>
      <Loaded from={body}>
        {(text) =>
          view === "raw" ? <pre class="sheet-text">{text}</pre> : <Readable {...JSON.parse(text)} />
        }
      </Loaded>
    </>
  );
}

function textOf({ content, reasoning_content, tool_calls = [] }: Sent): string {
  const parts = Array.isArray(content)
    ? content.map((part) => part.text ?? `[${part.type}]`)
    : [content];
  const calls = tool_calls.map((call) => `→ ${call.function.name} ${call.function.arguments}`);
  const reasoning = reasoning_content && `Reasoning: ${reasoning_content}`;
  return [reasoning, ...parts, ...calls].filter(Boolean).join("\n\n");
}

function Readable({ messages = [], tools = [], ...settings }: Body) {
  return (
    <div class="form timeline-request">
      <p class="hint">
        {Object.entries(settings)
          .map(([name, value]) => `${name}: ${JSON.stringify(value)}`)
          .join(" · ")}
      </p>
      {tools.length > 0 && (
        <details>
          <summary>{plural(tools.length, "tool")} on offer</summary>
          <dl>
            {tools.map(({ function: { name, description } }) => (
              <div key={name}>
                <dt>
                  <code>{name}</code>
                </dt>
                <dd class="hint">{description}</dd>
              </div>
            ))}
          </dl>
        </details>
      )}
      {messages.map((message, position) => (
        <div key={position}>
          <h3>{message.role}</h3>
          <pre class="sheet-text">{textOf(message)}</pre>
        </div>
      ))}
    </div>
  );
}
