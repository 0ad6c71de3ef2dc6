import { useEffect, useState } from "preact/hooks";
import type { When } from "../../types";
import { useResource } from "../../ui/useResource";

const TYPING_PAUSE_MS = 200;

export function Times({ words }: { words: string[] }) {
  return (
    <ul class="schedule-times">
      {words.map((time) => (
        <li key={time}>{time}</li>
      ))}
    </ul>
  );
}

function Answer({ query }: { query: string }) {
  const { data, error } = useResource(`/schedules/preview?count=3&${query}`);
  if (error) return <p class="inbox-error">{error.message}</p>;
  if (!data) return null;
  if (!data.in_words.length) return <p class="inbox-error">That time has passed.</p>;
  return (
    <>
      <strong>{data.words}</strong>
      <Times words={data.in_words} />
    </>
  );
}

/** The server works them out, so they are the times at which it will really run. */
export function NextTimes({ when }: { when: When | null }) {
  const typed = when ? String(new URLSearchParams(Object.entries(when) as string[][])) : "";
  const [query, setQuery] = useState(typed);
  useEffect(() => {
    const timer = setTimeout(() => setQuery(typed), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [typed]);
  return (
    <div class="schedule-preview" role="status" aria-label="Next times">
      {query ? (
        <Answer query={query} />
      ) : (
        <p class="hint">Say when, and the next times are shown here.</p>
      )}
    </div>
  );
}
