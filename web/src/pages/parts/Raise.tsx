import { useState } from "preact/hooks";
import { patch } from "../../api";
import { Link } from "../../router";
import type { DataClass, Departure, Raised } from "../../types";
import { TitledDialog } from "../../ui/Dialog";
import { Form, type Values } from "../../ui/Form";
import { ClassChoice } from "./DataClass";
import { day, plural } from "./format";

const KINDS = {
  chat: ["Chat", "/chats/"],
  project: ["Project", "/projects/"],
  file: ["File", null],
  document: ["Document", "/documents/"],
  memory: ["Memory", "/memory/"],
  skill: ["Skill", null],
  schedule: ["Schedule", "/schedules/"],
} as const;

export function Departures({ left }: { left: Departure[] }) {
  return (
    <ul>
      {left.map(({ to, at }) => (
        <li key={to}>
          To {to}
          {at && `, most recently on ${day(at)}`}
        </li>
      ))}
    </ul>
  );
}

function Report({ raised: { items, others, left } }: { raised: Raised }) {
  return (
    <div role="status" class="form">
      <p>
        {items.length + others
          ? "Done. These were made from it, and now have the same limits:"
          : "Done."}
      </p>
      <ul>
        {items.map(({ kind, id, title }) => {
          const [name, page] = KINDS[kind];
          return (
            <li key={id}>
              {name}: {page ? <Link to={page + id}>{title || "Untitled"}</Link> : title}
            </li>
          );
        })}
        {others > 0 && <li>{plural(others, "item")} that other people have made</li>}
      </ul>
      <p>
        {left.length
          ? "Some of it may already have been sent, and cannot be called back:"
          : "Freehold has no record of having sent it to a cloud model or an outside service."}
      </p>
      <Departures left={left} />
    </div>
  );
}

interface Props {
  /** Where the API keeps the thing. */
  path: `/${"chats" | "files" | "documents" | "memories"}/${string}`;
  lowest: DataClass;
  onRaised: () => unknown;
  close: () => void;
}

/** Raises a thing's data class, and then shows what rose with it and what had already left. */
export function RaiseForm({
  path,
  lowest,
  onRaised,
  close,
  isFixed,
}: Props & { isFixed?: boolean }) {
  const [raised, setRaised] = useState<Raised | null>();
  const raise = async (values: Values) => {
    const data_class = values.text("data_class") || lowest;
    setRaised((await patch(path, { data_class })).raised ?? null);
    await onRaised();
  };
  if (raised !== undefined) {
    return (
      <Form action="OK" onSubmit={async () => close()}>
        {raised ? <Report raised={raised} /> : <p>It already had that class.</p>}
      </Form>
    );
  }
  return (
    <Form
      action={lowest === "local-only" ? "Make local only" : "Restrict"}
      onSubmit={raise}
      onCancel={close}
    >
      {!isFixed && lowest !== "local-only" && <ClassChoice lowest={lowest} initial="local-only" />}
      <p>
        {lowest === "local-only"
          ? "From now on it stays away from cloud models and outside services. "
          : "This limits where it may go from now on. "}
        The same will hold for the chats, files and memories that were made from it. This cannot be
        undone.
      </p>
    </Form>
  );
}

export function RaiseButton(
  props: Pick<Props, "path" | "onRaised"> & { of: DataClass; subject: string; class?: string },
) {
  // The dialog outlives the button, which goes once the thing has the highest class.
  const [lowest, setLowest] = useState<DataClass>();
  const next = props.of === "public" ? "private" : "local-only";
  const label = next === "local-only" ? "Make local only" : "Restrict";
  const close = () => setLowest(undefined);
  return (
    <>
      {props.of !== "local-only" && (
        <button
          type="button"
          class={props.class ?? "quiet"}
          aria-label={`${label} ${props.subject}`}
          aria-haspopup="dialog"
          onClick={() => setLowest(next)}
        >
          {label}
        </button>
      )}
      {lowest && (
        <TitledDialog
          title={lowest === "local-only" ? "Local only" : "Restrict"}
          class="roomy"
          onClose={close}
        >
          <RaiseForm path={props.path} lowest={lowest} onRaised={props.onRaised} close={close} />
        </TitledDialog>
      )}
    </>
  );
}
