import { useEffect, useRef, useState } from "preact/hooks";
import { failure, get } from "../../api";
import type { Finding } from "../../types";

/** `EventSource` cannot post, and would start again once the checks had ended. */
async function* findingsOf(names: string[], thorough: boolean, signal: AbortSignal) {
  const response = await fetch("/api/admin/checks", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ names, thorough }),
    signal,
  });
  if (!response.ok || !response.body)
    throw failure(response.status, await response.json().catch(() => null));
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const lines = (unfinished + part.value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines)
      if (line.startsWith("data: ")) yield JSON.parse(line.slice(6)) as Finding;
  }
}

/** Each check by name, in order. It is null while it is being tried. */
export function useChecks() {
  const [checks, setChecks] = useState(new Map<string, Finding | null>());
  const [error, setError] = useState("");
  const leaving = useRef(new AbortController());

  const attempt = async (names: string[], thorough = false) => {
    setError("");
    setChecks((old) => new Map([...old, ...names.map((name) => [name, null] as const)]));
    try {
      for await (const finding of findingsOf(names, thorough, leaving.current.signal))
        setChecks((old) => new Map(old).set(finding.name, finding));
    } catch (cause) {
      setError((cause instanceof TypeError ? failure(0) : (cause as Error)).message);
    }
    // One that gave no finding had nothing to try.
    setChecks((old) => new Map([...old].filter(([name, found]) => found || !names.includes(name))));
  };

  const attemptAll = () =>
    get("/admin/checks").then(
      ({ items }) => {
        setChecks(new Map());
        return attempt(items);
      },
      (cause) => setError(cause.message),
    );

  useEffect(() => {
    attemptAll();
    return () => leaving.current.abort();
  }, []);

  return { checks: [...checks], error, attempt, attemptAll };
}
