import { useLayoutEffect, useRef } from "preact/hooks";
import { useModule } from "./useModule";

const load = () => import("./typeset");

export function Maths({ text, display }: { text: string; display: boolean }) {
  const module = useModule(load);
  const place = useRef<HTMLSpanElement>(null);
  useLayoutEffect(() => {
    if (!place.current) return;
    if (module) module.typeset(text, place.current, display);
    else place.current.textContent = text;
  }, [module, text, display]);
  return <span ref={place} class={display ? "maths display" : "maths"} />;
}
