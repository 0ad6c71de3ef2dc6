import { useRef, useState } from "preact/hooks";
import { post } from "../../api";
import type { Gesture } from "../../types";

/** Sends gestures one at a time, since keystrokes must arrive in order. */
export function useGestures() {
  const queue = useRef<(Gesture & { tab: number })[]>([]);
  const sent = useRef<Promise<unknown>>(Promise.resolve());
  const [error, setError] = useState("");

  const sendNext = async () => {
    const next = queue.current.shift();
    if (!next) return;
    try {
      await post("/browser/input", next);
      setError("");
    } catch (failure) {
      // The rest of a password must not land in whatever has the focus now.
      queue.current = [];
      setError((failure as Error).message);
    }
  };

  const send = (tab: number, gesture: Gesture) => {
    const last = queue.current.at(-1);
    const isSameTab = last?.tab === tab;
    if (isSameTab && last.kind === "text" && gesture.kind === "text") last.text += gesture.text;
    else if (isSameTab && last.kind === "scroll" && gesture.kind === "scroll" && last.down) {
      last.down += gesture.down ?? 0;
    } else queue.current.push({ ...gesture, tab });
    sent.current = sent.current.then(sendNext);
  };
  return { send, error, finished: () => sent.current };
}
