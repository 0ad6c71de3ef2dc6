import { useState } from "preact/hooks";
import { remove } from "../api";
import { Link } from "../router";
import type { Change } from "../types";
import { Problem } from "../ui/Problem";
import { useAction } from "../ui/useAction";
import { useResource } from "../ui/useResource";
import { visible } from "./Arguments";

/** Beyond this many files, the rest are shown on request. */
const FIRST_FILES = 8;

function Words({ change: { label, name, link } }: { change: Change }) {
  const shown = visible(name);
  return (
    <span>
      {label} {!link && shown}
      {link?.startsWith("/api/") ? (
        <a href={link} download title="Download">
          {shown}
        </a>
      ) : (
        link && <Link to={link}>{shown}</Link>
      )}
    </span>
  );
}

function Reminder({ change }: { change: Change }) {
  const path = `/schedules/${change.id}`;
  const { data, error, reload } = useResource(path);
  const undo = useAction(() => remove(path).finally(reload));
  if (error?.status === 404) {
    return <span role="status">This reminder has been removed: {visible(change.name)}</span>;
  }
  return (
    <>
      <Words change={change} />
      {Boolean(data) && (
        <button type="button" class="quiet" disabled={undo.busy} onClick={() => undo.run()}>
          Undo
        </button>
      )}
      <Problem text={undo.error} />
    </>
  );
}

function Line({ change }: { change: Change }) {
  if (change.kind === "reminder") return <Reminder change={change} />;
  if (change.kind !== "memory") return <Words change={change} />;
  // A memory's text is shown where it was saved, and must leave the page when it is forgotten.
  const label = change.action === "proposed" ? "Proposed" : "Saved";
  return <Words change={{ ...change, label, name: "a memory" }} />;
}

/** What the ledger says that a run changed, whatever its answer says. */
export function Changes({ changes }: { changes: Change[] }) {
  const [all, setAll] = useState(false);
  if (!changes.length) return <p class="hint unchanged">Nothing was changed</p>;
  const folded = all ? [] : changes.filter(({ kind }) => kind === "file").slice(FIRST_FILES);
  return (
    <ul class="changes" aria-label="What was changed">
      {changes
        .filter((change) => !folded.includes(change))
        .map((change, at) => (
          <li key={`${change.id} ${at}`} data-action={change.action}>
            <Line change={change} />
          </li>
        ))}
      {folded.length > 0 && (
        <li>
          <button type="button" class="quiet" onClick={() => setAll(true)}>
            Show all files ({folded.length} more)
          </button>
        </li>
      )}
    </ul>
  );
}
