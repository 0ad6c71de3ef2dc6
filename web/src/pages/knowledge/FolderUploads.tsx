import { remove } from "../../api";
import { Confirm } from "../../ui/DialogButton";
import { Problem } from "../../ui/Problem";
import { count, plural } from "../parts/format";
import { Row } from "../parts/Rows";
import { dismiss, type FolderUpload, isOver, useFolderUploads } from "./folders";

const NAMED = 5;

function some(names: string[], most = NAMED) {
  const more = names.length > most ? ` and ${count(names.length - most)} more` : "";
  return names.slice(0, most).join(", ") + more;
}

function summaryOf({ state, added, updated, unchanged }: FolderUpload) {
  const counts = Object.entries({ added, updated, unchanged }).filter(([, files]) => files);
  const said = counts.map(([what, files], at) =>
    at ? `${count(files)} ${what}` : `${plural(files, "file")} ${what}`,
  );
  const rest = state === "stopped" ? " Add the folder again to send the rest." : "";
  return `${said.join(", ") || "Nothing was added"}.${rest}`;
}

function LeftOut({ left_out }: Pick<FolderUpload, "left_out">) {
  const kinds = Object.entries(left_out).sort((a, b) => b[1] - a[1]);
  const total = kinds.reduce((sum, [, files]) => sum + files, 0);
  if (!total) return null;
  return (
    <p class="hint">
      Left out {plural(total, "file")} that Freehold does not read:{" "}
      {some(kinds.map(([kind, files]) => `${count(files)} ${kind}`))}.
    </p>
  );
}

function Outcome({
  sending,
  onChange,
}: {
  sending: FolderUpload;
  onChange: () => Promise<unknown>;
}) {
  const { gone, failures } = sending;
  const removeGone = async () => {
    for (const { id } of [...gone]) {
      await remove(`/documents/${id}`);
      gone.shift();
    }
    await onChange();
  };
  return (
    <>
      <p role="status">{summaryOf(sending)}</p>
      <LeftOut left_out={sending.left_out} />
      {[...failures].slice(0, NAMED).map(([why, paths]) => (
        <Problem key={why} text={`Not sent: ${some(paths, 2)}. ${why}`} />
      ))}
      {gone.length > 0 && (
        <div class="actions">
          <span class="hint">No longer in the folder: {plural(gone.length, "document")}.</span>
          <Confirm
            label="Remove"
            subject="what is no longer in the folder"
            title={`Remove ${plural(gone.length, "document")}?`}
            onConfirm={removeGone}
          >
            Searches will no longer find {some(gone.map(({ path }) => path))}. The files stay in the
            library.
          </Confirm>
        </div>
      )}
    </>
  );
}

function Question({ sending: { folder, changed, answer } }: { sending: FolderUpload }) {
  return (
    <>
      <p role="status">
        You have added a folder named {folder} before. This one has another version of{" "}
        {some(changed)}. Replacing deletes the earlier {changed.length > 1 ? "versions" : "version"}
        . If this is a different folder, keep both.
      </p>
      <div class="actions">
        <button type="button" onClick={() => answer?.(true)}>
          Replace {plural(changed.length, "file")}
        </button>
        <button type="button" onClick={() => answer?.(false)}>
          Keep both folders
        </button>
      </div>
    </>
  );
}

/** One line for each folder that is being sent, and then what came of it. */
export function FolderUploads({ onChange }: { onChange: () => Promise<unknown> }) {
  const all = useFolderUploads();
  if (!all.length) return null;
  return (
    <ul class="sheet-rows files-transfers" aria-label="Folders">
      {all.map((one) => (
        <Row
          key={one.control}
          title={one.folder}
          below={
            isOver(one) ? (
              <Outcome sending={one} onChange={onChange} />
            ) : one.answer ? (
              <Question sending={one} />
            ) : (
              <label class="hint">
                {one.state === "waiting"
                  ? "Looking for what is new"
                  : `Sending: ${count(one.sent)} of ${plural(one.total, "file")}`}
                <progress key={one.state} {...(one.total && { value: one.sent, max: one.total })} />
              </label>
            )
          }
        >
          <button
            type="button"
            class="quiet"
            onClick={() => (isOver(one) ? dismiss(one) : one.control.abort())}
          >
            {isOver(one) ? "Dismiss" : "Stop"}
          </button>
        </Row>
      ))}
    </ul>
  );
}
