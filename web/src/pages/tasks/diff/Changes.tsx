import { useMemo, useState } from "preact/hooks";
import type { Task } from "../../../types";
import { bytes, plural } from "../../parts/format";
import { Loaded } from "../../parts/Loaded";
import { Section } from "../../parts/Sheet";
import "./diff.css";
import { FileView } from "./FileView";
import { type Diff, MAX_READ, useDiff } from "./useDiff";

const FILES_AT_ONCE = 100;
/** In characters: the most of one file, and of all, that is shown without being asked for. */
const UNFOLDED = { each: 12_000, all: 50_000 };

function Files({ files, cut }: Diff) {
  const [shown, setShown] = useState(FILES_AT_ONCE);
  let room = UNFOLDED.all;
  return (
    <>
      {cut && (
        <p class="problem">
          Only the first {bytes(MAX_READ)} of this diff can be shown. Download it to see the rest.
        </p>
      )}
      {!files.length && <p class="sheet-empty">Nothing was changed.</p>}
      {files.slice(0, shown).map((file, at) => {
        const size = file.hunks.length;
        const unfolded = size > 0 && size <= Math.min(room, UNFOLDED.each);
        if (unfolded) room -= size;
        return <FileView key={at} file={file} unfolded={unfolded} />;
      })}
      {files.length > shown && (
        <button type="button" onClick={() => setShown(shown + FILES_AT_ONCE)}>
          Show more ({plural(files.length - shown, "file")} left)
        </button>
      )}
    </>
  );
}

function Fetched({ url }: { url: string }) {
  const diff = useDiff(url);
  // The page is drawn again each time that the task is polled.
  return useMemo(() => <Loaded from={diff}>{(data) => <Files {...data} />}</Loaded>, [diff]);
}

export function Changes({ task }: { task: Task }) {
  const url = `/api/tasks/${task.id}/diff`;
  const commit = task.evidence?.commit;
  // Without a report, each look has Freehold take a snapshot, so it waits to be asked.
  const [looks, setLooks] = useState(0);
  const handedOver = task.assignment?.handed_over;
  const download = (text: string, form: string) => (
    <a class="button" href={`${url}?form=${form}`} download>
      {text}
    </a>
  );
  const when = commit ? "As they were at the report" : "Unfinished, and not reported";
  return (
    <Section title="Changes" hint={`${when}${handedOver ? ", against the hand-over" : ""}.`}>
      <div class="actions">
        {!commit && (
          <button type="button" onClick={() => setLooks(looks + 1)}>
            {looks ? "Look again" : "Show the changes so far"}
          </button>
        )}
        {download("Download diff", "diff")}
        {handedOver && download("Download diff with the hand-over", "whole")}
        {download("Download bundle", "bundle")}
      </div>
      {(commit || looks > 0) && <Fetched key={commit ?? looks} url={url} />}
    </Section>
  );
}
