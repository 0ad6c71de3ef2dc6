import { useEffect, useRef, useState } from "preact/hooks";
import { get, postForEvents } from "../../api";
import type { Finding } from "../../types";

/** Each check by name, in order. It is null while it is being tried. */
export function useChecks() {
  const [checks, setChecks] = useState(new Map<string, Finding | null>());
  const [error, setError] = useState("");
  const leaving = useRef(new AbortController());

  const attempt = async (names: string[], thorough = false) => {
    setError("");
    setChecks((old) => new Map([...old, ...names.map((name) => [name, null] as const)]));
    try {
      const { signal } = leaving.current;
      for await (const finding of postForEvents<Finding>(
        "/admin/checks",
        { names, thorough },
        signal,
      ))
        setChecks((old) => new Map(old).set(finding.name, finding));
    } catch (cause) {
      setError((cause as Error).message);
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
