import { useMemo, useState } from "preact/hooks";
import { visible } from "../../../chat/Arguments";
import { plural } from "../../parts/format";
import { LineCounts } from "../LineCounts";
import { type FileDiff, type Line, linesFrom, MAX_LINE, type Place } from "./parse";

const START: Place = { offset: 0, before: 0, after: 0 };

function LineView({ sign, text, before, after }: Line) {
  return (
    <div data-sign={sign} data-before={before} data-after={after}>
      <span>
        {visible(text.slice(0, MAX_LINE))}
        {text.length > MAX_LINE && (
          <em> … {plural(text.length - MAX_LINE, "more character")} in the download</em>
        )}
      </span>
    </div>
  );
}

/** One stretch at a time, so that the page holds no more however far the reader goes. */
function Hunks({ hunks }: { hunks: string }) {
  const [trail, setTrail] = useState<Place[]>([]);
  const place = trail.at(-1) ?? START;
  const { lines, rest } = useMemo(() => linesFrom(hunks, place), [hunks, place]);
  const paged = Boolean(rest) || trail.length > 0;
  return (
    <>
      <div
        key={place.offset}
        class="diff-lines"
        data-paged={paged}
        tabIndex={paged ? 0 : undefined}
      >
        {lines.map((line, at) => (
          <LineView key={at} {...line} />
        ))}
      </div>
      {paged && (
        <div class="actions">
          <button
            type="button"
            disabled={!trail.length}
            onClick={() => setTrail(trail.slice(0, -1))}
          >
            Earlier lines
          </button>
          <button type="button" disabled={!rest} onClick={() => rest && setTrail([...trail, rest])}>
            Later lines
          </button>
          <span class="hint" role="status">
            Part {trail.length + 1}
            {rest ? "" : ", the last"}
          </span>
        </div>
      )}
    </>
  );
}

export function FileView({ file, unfolded }: { file: FileDiff; unfolded: boolean }) {
  const [open, setOpen] = useState(unfolded);
  const without = file.binary
    ? "A binary file. The download has its contents."
    : "No lines changed.";
  return (
    <details class="diff-file" open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <span>
          <code>{visible(file.path)}</code>{" "}
          <span class="hint">{visible(file.notes.join(", "))}</span>
        </span>
        {file.binary ? (
          <span class="hint">binary</span>
        ) : (
          <LineCounts added={file.added} removed={file.removed} />
        )}
      </summary>
      {open && (file.hunks ? <Hunks hunks={file.hunks} /> : <p class="hint">{without}</p>)}
    </details>
  );
}
