import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { Form, type Values } from "./Form";
import { IconButton } from "./Icon";

interface Props {
  title: string;
  class?: string;
  onClose: () => void;
  children: ComponentChildren;
}

/** Modal for as long as it is rendered. */
export function Dialog({ title, onClose, children, ...rest }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    element?.querySelector("input")?.select();
    // Closing, unlike removal, hands the focus back.
    return () => element?.close();
  }, []);
  return (
    // biome-ignore lint/a11y/useKeyWithClickEvents: the click is on the backdrop, and Escape does the same
    <dialog
      ref={dialog}
      class={`modal ${rest.class ?? ""}`}
      aria-label={title}
      onClose={onClose}
      onClick={(event) => event.target === dialog.current && onClose()}
    >
      {children}
    </dialog>
  );
}

/** A dialog with a heading and a button that closes it. */
export function TitledDialog({ children, ...props }: Props) {
  return (
    <Dialog {...props}>
      <div class="form">
        <h2>{props.title}</h2>
        {children}
        {/* Last, so that the focus starts in the first field. */}
        <span class="modal-close">
          <IconButton icon="close" label="Close" onClick={props.onClose} />
        </span>
      </div>
    </Dialog>
  );
}

interface FormProps extends Props {
  action: string;
  danger?: boolean;
  onSubmit: (values: Values) => Promise<unknown>;
}

export function FormDialog({ title, onSubmit, onClose, ...form }: FormProps) {
  return (
    <TitledDialog title={title} onClose={onClose}>
      <Form {...form} onSubmit={(values) => onSubmit(values).then(onClose)} onCancel={onClose} />
    </TitledDialog>
  );
}
