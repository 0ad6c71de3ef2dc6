import { useEffect, useState } from "preact/hooks";

const TYPING_PAUSE_MS = 200;

function keep(q: string) {
  const address = new URL(location.href);
  if (q) address.searchParams.set("q", q);
  else address.searchParams.delete("q");
  history.replaceState(null, "", address);
}

/**
 * A search field, and what it holds once the typing pauses. One that is `kept` in the address is
 * still there on coming back from a result.
 */
export function useSearch(label: string, { kept = false } = {}) {
  const [typed, setTyped] = useState((kept && new URLSearchParams(location.search).get("q")) || "");
  const [q, setQ] = useState(typed);
  useEffect(() => {
    const timer = setTimeout(() => {
      setQ(typed.trim());
      if (kept) keep(typed.trim());
    }, TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [typed]);

  const field = (
    <input
      type="search"
      aria-label={label}
      placeholder={label}
      value={typed}
      onInput={(event) => setTyped(event.currentTarget.value)}
    />
  );
  return { q, field };
}
