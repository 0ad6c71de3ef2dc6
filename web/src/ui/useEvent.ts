import { useLayoutEffect, useRef } from "preact/hooks";

/** Listens on the window for as long as the component is shown. */
export function useEvent<E extends Event>(name: string, listener: (event: E) => unknown) {
  const latest = useRef(listener);
  latest.current = listener;
  useLayoutEffect(() => {
    const listen = (event: Event) => latest.current(event as E);
    addEventListener(name, listen);
    return () => removeEventListener(name, listen);
  }, [name]);
}
