import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { TitledDialog } from "./Dialog";
import { Form } from "./Form";

interface Props {
  /** The text of the button. */
  label: string;
  /** What it acts on, which tells the buttons of a list apart for a screen reader. */
  subject?: string;
  title: string;
  class?: string;
}

/** A button, and the dialog that it opens. */
export function DialogButton(
  props: Props & { wide?: boolean; children: (close: () => void) => ComponentChildren },
) {
  const [open, setOpen] = useState(false);
  const close = () => setOpen(false);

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
        <TitledDialog title={props.title} class={props.wide ? "wide" : "roomy"} onClose={close}>
          {props.children(close)}
        </TitledDialog>
      )}
    </>
  );
}

/** Asks before something that cannot be undone. */
export function Confirm({
  onConfirm,
  children,
  details,
  ...button
}: Props & {
  onConfirm: () => Promise<unknown>;
  children: ComponentChildren;
  details?: ComponentChildren;
}) {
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
          {details}
        </Form>
      )}
    </DialogButton>
  );
}
