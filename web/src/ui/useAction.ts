import { useState } from "preact/hooks";

/** Something that a person starts, which takes time and can fail. */
export function useAction<A extends unknown[]>(action: (...args: A) => Promise<unknown>) {
  const [busy, setBusy] = useState(false);
  const [failure, setFailure] = useState<Error>();
  const run = async (...args: A) => {
    setBusy(true);
    setFailure(undefined);
    try {
      await action(...args);
    } catch (thrown) {
      setFailure(thrown as Error);
    } finally {
      setBusy(false);
    }
  };
  return { run, busy, failure, error: failure?.message ?? "" };
}
