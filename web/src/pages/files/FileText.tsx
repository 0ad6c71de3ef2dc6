import { useEffect, useState } from "preact/hooks";
import { get } from "../../api";
import type { TextPart } from "../../types";
import { Pending } from "../../ui/Pending";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";
import { inApi, viewOf } from "./addresses";
import { CsvTable, DocumentText } from "./DocumentText";

/** All the parts so far as one, and whether recordings were transcribed for them. */
type Read = TextPart & { transcribed: boolean };

/** A file's text as a model would read it, a part at a time. */
export function FileText({ url }: { url: string }) {
  const [read, setRead] = useState<Read>();
  const load = useAction(async (transcribed: boolean, earlier?: Read) => {
    const query = { offset: `${earlier?.next_offset ?? 0}`, transcribe: `${transcribed}` };
    const part = (await get(inApi(viewOf(url, "text", query)))) as TextPart;
    const { format, delimiter } = earlier ?? part;
    setRead({ ...part, format, delimiter, transcribed, text: (earlier?.text ?? "") + part.text });
  });
  useEffect(() => void load.run(false), [url]);

  if (!read && !load.error) return <Pending text="Reading…" />;
  if (!read) {
    return (
      <div class="sheet-empty" role="alert">
        <p>This file has no preview.</p>
        <span class="hint">{load.error}</span>
      </div>
    );
  }
  const button = (label: string, run: () => void) => (
    <div class="actions">
      <button type="button" aria-disabled={load.busy} onClick={() => load.busy || run()}>
        {load.busy ? "Reading…" : label}
      </button>
    </div>
  );
  return (
    <>
      {read.pages && (
        <span class="hint">{read.pages === 1 ? "1 page" : `${read.pages} pages`}</span>
      )}
      {read.omissions.length > 0 && (
        <ul class="files-omissions">
          {read.omissions.map((what) => (
            <li key={what}>Not read: {what}</li>
          ))}
        </ul>
      )}
      {read.can_transcribe && button("Transcribe", () => load.run(true))}
      <Body {...read} />
      <Problem text={load.error} />
      {read.next_offset !== null && button("Show more", () => load.run(read.transcribed, read))}
    </>
  );
}

function Body({ text, format, delimiter, omissions }: TextPart) {
  if (!text.trim()) return omissions.length ? null : <p class="sheet-empty">It has no text.</p>;
  if (format === "markdown") return <DocumentText text={text} />;
  if (delimiter) return <CsvTable text={text} delimiter={delimiter} />;
  return <pre class="sheet-text">{text}</pre>;
}
