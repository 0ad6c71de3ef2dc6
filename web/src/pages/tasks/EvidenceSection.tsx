import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { visible } from "../../chat/Arguments";
import type { ChangedFile, TaskEvidence } from "../../types";
import { bytes, count } from "../parts/format";
import { Section, Tag } from "../parts/Sheet";
import { LineCounts } from "./LineCounts";

const AT_FIRST = 10;

function Listing<T>(props: {
  title: string;
  items: T[];
  total: number;
  /** The end of a long list that matters, and that the record keeps. */
  keeps: "first" | "last";
  children: (item: T) => ComponentChildren;
}) {
  const { title, items, total, keeps } = props;
  const [all, setAll] = useState(false);
  const few = keeps === "first" ? items.slice(0, AT_FIRST) : items.slice(-AT_FIRST);
  const shown = all ? items : few;
  return (
    <div class="task-lane">
      <h3>
        {title}{" "}
        <span class="hint">
          {shown.length < total && `the ${keeps} ${count(shown.length)} of `}
          {total ? count(total) : "none"}
        </span>
      </h3>
      {total > 0 && (
        <ul class="sheet-rows task-facts" aria-label={title}>
          {shown.map(props.children)}
        </ul>
      )}
      {items.length > AT_FIRST && (
        <button type="button" class="sheet-link" onClick={() => setAll(!all)}>
          Show {all ? "fewer" : "more"} {title.toLowerCase()}
        </button>
      )}
    </div>
  );
}

function Extent({ file: { added, removed, size } }: { file: ChangedFile }) {
  if (added !== null && removed !== null) return <LineCounts added={added} removed={removed} />;
  return <span class="hint">{size === null ? "binary" : bytes(size)}</span>;
}

function Exit({ code }: { code: number | null }) {
  if (code === null) return <Tag tone="wary">end not seen</Tag>;
  return <Tag tone={code ? "bad" : "good"}>exit {code}</Tag>;
}

export function EvidenceSection({ evidence }: { evidence: TaskEvidence }) {
  const { omitted } = evidence;
  return (
    <Section title="What Freehold saw" hint="Recorded by Freehold itself, whatever the agent says.">
      <Listing title="Files" items={evidence.files} total={evidence.file_count} keeps="first">
        {(file) => (
          <li key={file.path}>
            <code>{visible(file.path)}</code>
            <Extent file={file} />
          </li>
        )}
      </Listing>
      {omitted.length > 0 && (
        <Listing title="Files not in the diff" items={omitted} total={omitted.length} keeps="first">
          {(path) => (
            <li key={path}>
              <code>{visible(path)}</code>
              <span class="hint">ignored, or in a submodule</span>
            </li>
          )}
        </Listing>
      )}
      <Listing
        title="Commands"
        items={evidence.commands}
        total={evidence.command_count}
        keeps="last"
      >
        {({ command, exit_code, run, seq }) => (
          <li key={`${run} ${seq}`}>
            <code>{visible(command)}</code>
            <Exit code={exit_code} />
          </li>
        )}
      </Listing>
    </Section>
  );
}
