import { patch } from "../../api";
import { HOST_CHANGED } from "../../Notices";
import { Problem } from "../../ui/Problem";
import { useAction } from "../../ui/useAction";

export const changeHost = (changes: object) => patch("/admin/host", changes);

/** Tells every list of models on the page, the picker's among them. */
export const modelsChanged = () => dispatchEvent(new Event(HOST_CHANGED));

/** A row's buttons, each of which changes the host, and why the last one failed. */
export function useChange(subject: string) {
  const { run, busy, error } = useAction(async (change: () => Promise<unknown>) => {
    await change();
    modelsChanged();
  });
  const button = (label: string, change: () => Promise<unknown>) => (
    // A disabled button would lose the keyboard's focus.
    <button
      type="button"
      class="quiet"
      aria-label={`${label}: ${subject}`}
      aria-disabled={busy}
      onClick={() => busy || run(change)}
    >
      {label}
    </button>
  );
  return { button, problem: <Problem text={error} /> };
}
