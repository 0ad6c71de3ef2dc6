import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Form } from "./Form";

interface Props {
  /** The text of the button. */
  label: string;
  /** What it acts on, which tells the buttons of a list apart for a screen reader. */
  subject?: string;
  title: string;
  class?: string;
}

/** A button, and the dialog that it opens. The browser holds the focus there and gives it back. */
export function DialogButton(
  props: Props & { wide?: boolean; children: (close: () => void) => ComponentChildren },
) {
  const [open, setOpen] = useState(false);
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  const close = () => dialog.current?.close();
  useLayoutEffect(() => {
    if (open) dialog.current?.showModal();
  }, [open]);

  return (
    <>
      <button
        type="button"
        class={props.class ?? "quiet"}
        aria-label={props.subject && `${props.label} ${props.subject}`}
        aria-haspopup="dialog"
        onClick={() => setOpen(true)}
      >
        {props.label}
      </button>
      {open && (
        <dialog
          ref={dialog}
          class="sheet-dialog"
          data-wide={props.wide}
          aria-labelledby={id}
          onClose={() => setOpen(false)}
        >
          <h2 id={id}>{props.title}</h2>
          {props.children(close)}
          {/* Last, so that the focus starts in the first field. */}
          <button type="button" class="quiet sheet-close" aria-label="Close" onClick={close}>
            ✕
          </button>
        </dialog>
      )}
    </>
  );
}

/** Asks before something that cannot be undone. */
export function Confirm({
  onConfirm,
  children,
  ...button
}: Props & { onConfirm: () => Promise<unknown>; children: ComponentChildren }) {
  return (
    <DialogButton {...button}>
      {(close) => (
        <Form
          action={button.label}
          danger
          onSubmit={() => onConfirm().then(close)}
          onCancel={close}
        >
          <p>{children}</p>
        </Form>
      )}
    </DialogButton>
  );
}
