import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";

export function navigate(path: string, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", path);
  dispatchEvent(new PopStateEvent("popstate"));
}

function useLocation(part: "pathname" | "search"): string {
  const [, setSeen] = useState(location[part]);
  useEffect(() => {
    const update = () => setSeen(location[part]);
    addEventListener("popstate", update);
    update();
    return () => removeEventListener("popstate", update);
  }, [part]);
  return location[part];
}

export const usePath = () => useLocation("pathname");
export const useQuery = (name: string) => new URLSearchParams(useLocation("search")).get(name);

export function Link(props: { to: string; class?: string; children: ComponentChildren }) {
  const follow = (event: MouseEvent) => {
    if (event.metaKey || event.ctrlKey || event.shiftKey) return;
    event.preventDefault();
    navigate(props.to);
  };
  const current = usePath() === props.to ? "page" : undefined;
  return (
    <a href={props.to} class={props.class} aria-current={current} onClick={follow}>
      {props.children}
    </a>
  );
}
