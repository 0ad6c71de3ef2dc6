import { useEffect, useRef } from "preact/hooks";
import { navigate, useQuery } from "../router";
import type { Run } from "../types";

/** Brings the run named in the address into view, from an older page or another branch. */
export function useReveal(
  runs: Run[],
  loadEarlier: (() => void) | undefined,
  switchTo: (runId: string) => void,
) {
  const wanted = useQuery("run");
  const switched = useRef<string | null>(null);
  useEffect(() => {
    if (!wanted || !runs[0]) return;
    const element = document.getElementById(`run-${wanted}`);
    if (element) {
      element.scrollIntoView();
      element.focus({ preventScroll: true });
      switched.current = null;
      navigate(location.pathname, { replace: true });
    } else if (loadEarlier && wanted < runs[0].id) {
      // Ids sort by time, so only an older run can be on an older page.
      loadEarlier();
    } else if (switched.current !== wanted) {
      switched.current = wanted;
      switchTo(wanted);
    }
  }, [wanted, runs]);
}
