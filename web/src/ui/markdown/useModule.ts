import { useEffect, useState } from "preact/hooks";

const loaded = new Map<unknown, unknown>();

/** A heavy module, once it has arrived. Until then, or if it never does, callers show the source. */
export function useModule<T>(load: (() => Promise<T>) | null): T | undefined {
  const [, arrived] = useState<T>();
  const module = loaded.get(load) as T | undefined;
  useEffect(() => {
    if (module) return;
    load?.().then((fresh) => {
      loaded.set(load, fresh);
      arrived(fresh);
    }, console.warn);
  }, [load, module]);
  return module;
}
