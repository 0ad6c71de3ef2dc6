import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { patch } from "../api";
import { useGrant } from "../ui/account";
import { type Dropped, dropped } from "../ui/dropped";
import { Icon, IconButton } from "../ui/Icon";
import { lazy } from "../ui/lazy";
import { Problem } from "../ui/Problem";
import { useAction } from "../ui/useAction";
import { useEvent } from "../ui/useEvent";
import { FileChip, UploadChip } from "./FileChip";
import type { Send } from "./send";
import type { Source } from "./speech/requests";
import { SPEECH_WANTED, shared, type Wanted, want } from "./speech/wanted";
import { useDraft } from "./useDraft";
import { hasKeyboard, useSendKey } from "./useSendKey";
import { useUploads } from "./useUploads";

const SpeechBar = lazy(() => import("./speech/SpeechBar"));

interface Props {
  /** Where the draft is kept. */
  place: string;
  source: Source;
  /** The run in progress. */
  activeId?: string;
  onSend: Send;
  onStop?: () => void;
  children: ComponentChildren;
}

/** Whether files are being dragged over the window. */
function useDrop(onDrop?: (drop: Dropped) => void) {
  const [over, setOver] = useState(false);
  const claim = (event: DragEvent) => {
    const hasFiles = Boolean(event.dataTransfer?.types.includes("Files"));
    // Otherwise the browser would leave the app to show the file.
    if (hasFiles) event.preventDefault();
    return hasFiles;
  };
  useEvent("dragover", (event: DragEvent) => setOver(claim(event) && Boolean(onDrop)));
  useEvent("dragleave", (event: DragEvent) => event.relatedTarget || setOver(false));
  useEvent("drop", (event: DragEvent) => {
    setOver(false);
    if (claim(event) && event.dataTransfer) dropped(event.dataTransfer).then(onDrop);
  });
  return over;
}

export function Composer({ place, source, activeId, onSend, onStop, children }: Props) {
  const dataClass = source.data_class;
  const [draft, change] = useDraft(place);
  const canAttach = [useGrant("library"), useGrant("workspace")].every(Boolean);
  const { uploads, add, addDropped, dismiss } = useUploads(dataClass, (file) =>
    change(({ files }) => ({ files: [...files, file] })),
  );
  const dropping = useDrop(canAttach ? addDropped : undefined);
  const speaks = useGrant("speech");
  const [wanted, setWanted] = useState<Wanted | undefined>(shared.talking ? "voice" : undefined);
  // Nothing takes the place of a dictation, whose words would be lost.
  useEvent(SPEECH_WANTED, ({ detail }: CustomEvent) => wanted === "dictation" || setWanted(detail));
  const box = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  const send = useAction(async () => {
    const ids = draft.files.map(({ id }) => id);
    // The class may have been raised since they were uploaded.
    await Promise.all(ids.map((id) => patch(`/files/${id}`, { data_class: dataClass })));
    await onSend({ text: draft.text, files: ids }, draft.key);
    // Whatever was added meanwhile stays.
    change(({ text, files }) => ({
      text: text.startsWith(draft.text) ? text.slice(draft.text.length) : text,
      files: files.filter((file) => !ids.includes(file.id)),
    }));
  });
  useEffect(() => {
    if (hasKeyboard()) box.current?.focus();
  }, []);

  const ready = Boolean(draft.text.trim() || draft.files.length) && !uploads.length && !send.busy;
  const submit = (event: Event) => {
    event.preventDefault();
    if (ready) send.run();
  };
  const onPaste = (event: ClipboardEvent) => {
    const pasted = event.clipboardData;
    // Office programs put a picture of the selection beside its text.
    if (
      !canAttach ||
      !pasted?.files.length ||
      (pasted.types.includes("text/html") && pasted.getData("text/plain"))
    )
      return;
    event.preventDefault();
    add(pasted.files);
  };

  return (
    <form class="column composer" onSubmit={submit}>
      <Problem text={send.error} />
      {uploads.some((upload) => upload.error) && (
        <p class="hint">Remove the file that could not be attached, and then you can send.</p>
      )}
      {wanted && (
        <SpeechBar
          {...{ wanted, source, onSend }}
          onWords={(words) => {
            change(({ text }) => ({ text: text + (/\S$/.test(text) ? " " : "") + words }));
            if (hasKeyboard()) box.current?.focus();
          }}
          onClose={() => setWanted(undefined)}
        />
      )}
      <div class="composer-box" data-dropping={dropping}>
        <ul class="file-chips" aria-label="Attachments">
          {draft.files.map((file) => (
            <FileChip
              key={file.id}
              file={file}
              onRemove={() =>
                change(({ files }) => ({ files: files.filter(({ id }) => id !== file.id) }))
              }
            />
          ))}
          {uploads.map((upload) => (
            <UploadChip key={upload.key} upload={upload} onRemove={() => dismiss(upload.key)} />
          ))}
        </ul>
        <textarea
          ref={box}
          rows={1}
          aria-label="Message"
          placeholder={
            dropping ? "Drop to attach" : onStop ? "Add to the run in progress" : "Message Freehold"
          }
          value={draft.text}
          onInput={({ currentTarget }) => change(() => ({ text: currentTarget.value }))}
          onKeyDown={useSendKey()}
          onPaste={onPaste}
        />
        <div class="composer-tools">
          {canAttach && (
            <>
              <IconButton
                icon="plus"
                label="Attach files"
                onClick={() => picker.current?.click()}
              />
              <input
                ref={picker}
                type="file"
                multiple
                hidden
                onChange={({ currentTarget }) => {
                  add(currentTarget.files);
                  currentTarget.value = "";
                }}
              />
            </>
          )}
          <div class="pickers">{children}</div>
          {speaks && !wanted && (
            <>
              <IconButton icon="microphone" label="Dictate" onClick={() => want("dictation")} />
              <IconButton
                icon={activeId ? "speaker" : "voice"}
                label={activeId ? "Read aloud as it comes" : "Voice mode"}
                onClick={() => want(activeId ? { read: activeId } : "voice")}
              />
            </>
          )}
          {onStop && (
            <button type="button" class="round" aria-label="Stop" title="Stop" onClick={onStop}>
              <Icon name="stop" />
            </button>
          )}
          <button
            type="submit"
            class="round primary"
            aria-label="Send"
            title="Send"
            disabled={!ready}
          >
            <Icon name="send" />
          </button>
        </div>
      </div>
    </form>
  );
}
