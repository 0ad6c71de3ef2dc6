import { useEffect, useState } from "preact/hooks";

const TYPING_PAUSE_MS = 200;

/** A search field, and what it holds once the typing pauses. */
export function useSearch() {
  const [typed, setTyped] = useState("");
  const [q, setQ] = useState("");
  useEffect(() => {
    const timer = setTimeout(() => setQ(typed.trim()), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [typed]);

  const field = (
    <input
      type="search"
      aria-label="Search files"
      placeholder="Search files"
      value={typed}
      onInput={(event) => setTyped(event.currentTarget.value)}
    />
  );
  return { q, field };
}
