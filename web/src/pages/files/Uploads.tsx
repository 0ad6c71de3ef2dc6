import { useEffect, useRef, useState } from "preact/hooks";
import type { Reply } from "../../routes";
import { upload } from "../../transfer";
import { dropped } from "../../ui/dropped";
import { Problem } from "../../ui/Problem";
import { plural } from "../parts/format";
import "./files.css";

/** A dropped folder may bring thousands of files. */
const SHOWN = 6;

interface Transfer {
  control: AbortController;
  name: string;
  sent: number;
  error?: string;
}

/** Sends files one after another, which leaves the browser's few connections free for the rest. */
export function useUploads<P extends string>(
  path: P,
  onEach: (reply: Reply<P, "post">, sent: File) => unknown,
) {
  const [transfers, setTransfers] = useState<Transfer[]>([]);
  const queue = useRef(Promise.resolve());
  const end = (control: AbortController) => {
    control.abort();
    setTransfers((all) => all.filter((one) => one.control !== control));
  };

  const enqueue = (file: File, fields: Record<string, string>): Transfer => {
    const control = new AbortController();
    const update = (change: Partial<Transfer>) =>
      setTransfers((all) =>
        all.map((one) => (one.control === control ? { ...one, ...change } : one)),
      );
    const watch = { signal: control.signal, onProgress: (sent: number) => update({ sent }) };
    queue.current = queue.current
      .then(() => upload<string>(path, file, fields, watch))
      .then((reply) => onEach(reply as Reply<P, "post">, file))
      .then(
        () => end(control),
        (error) => void (control.signal.aborted || update({ error: error.message })),
      );
    return { control, name: file.name, sent: 0 };
  };
  const start = (files: File[], fields: Record<string, string> = {}) => {
    const more = files.map((file) => enqueue(file, fields));
    setTransfers((all) => [...all, ...more]);
  };
  const endAll = () => {
    for (const { control } of transfers) control.abort();
    setTransfers([]);
  };
  return { transfers, start, end, endAll };
}

export function Transfers({ uploads }: { uploads: ReturnType<typeof useUploads> }) {
  if (!uploads.transfers.length) return null;
  const rest = uploads.transfers.slice(SHOWN);
  const failed = rest.filter(({ error }) => error).length;
  return (
    <ul class="sheet-rows files-transfers" aria-label="Uploads">
      {uploads.transfers.slice(0, SHOWN).map(({ control, name, sent, error }) => (
        <li key={control}>
          <div class="sheet-row-text">
            <p>{name}</p>
            {error ? (
              <p role="alert">{error}</p>
            ) : (
              // Once all is sent, the server is still storing it, for a time that nobody knows.
              <progress key={sent < 1} aria-label={name} {...(sent < 1 && { value: sent })} />
            )}
          </div>
          <button type="button" class="quiet" onClick={() => uploads.end(control)}>
            {error ? "Dismiss" : "Cancel"}
          </button>
        </li>
      ))}
      {rest.length > 0 && (
        <li>
          <p class="sheet-row-text">
            And {plural(rest.length, "more file")}
            {failed > 0 && `, of which ${failed} failed`}
          </p>
          <button type="button" class="quiet" onClick={uploads.endAll}>
            {failed === rest.length ? "Dismiss all" : "Cancel all"}
          </button>
        </li>
      )}
    </ul>
  );
}

export function FileButton(props: {
  label: string;
  class?: string;
  accept?: string;
  multiple?: boolean;
  /** A folder is chosen, and all the files in it are given. */
  folder?: boolean;
  onFiles: (files: File[]) => void;
}) {
  const input = useRef<HTMLInputElement>(null);
  const take = (chooser: HTMLInputElement) => {
    props.onFiles([...(chooser.files ?? [])]);
    // Otherwise choosing the same file again is no change.
    chooser.value = "";
  };
  return (
    <>
      <button type="button" class={props.class} onClick={() => input.current?.click()}>
        {props.label}
      </button>
      <input
        ref={input}
        hidden
        type="file"
        accept={props.accept}
        multiple={props.multiple}
        {...(props.folder && { webkitdirectory: true })}
        onChange={(event) => take(event.currentTarget)}
      />
    </>
  );
}

/** Takes files that are dropped anywhere in the window, and those inside a dropped folder. */
export function DropZone({ label, onFiles }: { label: string; onFiles: (files: File[]) => void }) {
  const [over, setOver] = useState(false);
  const [problem, setProblem] = useState<string>();
  useEffect(() => {
    const handle = (event: DragEvent) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      setOver(event.type === "dragover" || (event.type === "dragleave" && !!event.relatedTarget));
      if (event.type !== "drop") return;
      dropped(event.dataTransfer).then(({ files, problem }) => {
        setProblem(problem);
        onFiles(files);
      });
    };
    const listening = new AbortController();
    for (const type of ["dragover", "dragleave", "drop"] as const) {
      addEventListener(type, handle, { signal: listening.signal });
    }
    return () => listening.abort();
  }, [onFiles]);
  return over ? <p class="files-drop">{label}</p> : <Problem text={problem} />;
}
