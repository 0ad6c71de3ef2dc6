import { useState } from "preact/hooks";
import { stored } from "./stored";
import { useEvent } from "./useEvent";

const CHANGED = "freehold:stored";

/** A value kept in the browser, which every tab and every later visit sees alike. */
export function useStored<T>(name: string, empty: T) {
  const read = () => stored.read<T>(name) ?? empty;
  const [state, setState] = useState({ name, value: read() });
  const value = state.name === name ? state.value : read();
  useEvent(
    "storage",
    (event: StorageEvent) => event.key === name && setState({ name, value: read() }),
  );
  useEvent(
    CHANGED,
    ({ detail }: CustomEvent<typeof state>) => detail.name === name && setState(detail),
  );

  /** It may be called after the page is left, so it starts from what is stored. */
  const change = (edit: (now: T) => T | null) => {
    const next = edit(stored.read<T>(name) ?? value);
    stored.write(name, next);
    dispatchEvent(new CustomEvent(CHANGED, { detail: { name, value: next ?? empty } }));
  };
  return [value, change] as const;
}
