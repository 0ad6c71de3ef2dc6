import { useState } from "preact/hooks";

/** Something that a person starts, which takes time and can fail. */
export function useAction<A extends unknown[]>(action: (...args: A) => Promise<unknown>) {
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState("");
  const run = async (...args: A) => {
    setBusy(true);
    setError("");
    try {
      await action(...args);
    } catch (failure) {
      setError((failure as Error).message);
    } finally {
      setBusy(false);
    }
  };
  return { run, busy, error };
}
