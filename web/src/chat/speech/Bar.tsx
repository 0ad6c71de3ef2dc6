import type { ComponentChildren } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { Problem } from "../../ui/Problem";
import { useEvent } from "../../ui/useEvent";
import type { Microphone } from "./microphone";
import "./speech.css";

function Level({ microphone }: { microphone: Microphone }) {
  const meter = useRef<HTMLMeterElement>(null);
  useEffect(() => {
    const timer = setInterval(() => {
      if (meter.current) meter.current.value = Math.sqrt(microphone.level * 4);
    }, 100);
    return () => clearInterval(timer);
  }, [microphone]);
  return <meter ref={meter} aria-label="Microphone level" />;
}

interface Props {
  name: string;
  status: string;
  hint?: string;
  problem?: string;
  /** Given while it is recording. */
  microphone?: Microphone;
  /** The button that closes it, which Escape presses too. */
  leave: string;
  onClose: () => void;
  children?: ComponentChildren;
}

export function Bar({ name, status, hint, problem, microphone, leave, onClose, children }: Props) {
  useEvent("keydown", (event: KeyboardEvent) => {
    if (event.key === "Escape" && !document.querySelector("dialog[open], :popover-open")) onClose();
  });
  return (
    <section class="speech-bar" aria-label={name}>
      <div class="speech-state">
        <Problem text={problem} />
        <p role="status">{!problem && status}</p>
        {!problem && microphone && <Level microphone={microphone} />}
        {!problem && hint && <p class="hint">{hint}</p>}
      </div>
      {children}
      <button type="button" onClick={onClose}>
        {problem ? "Close" : leave}
      </button>
    </section>
  );
}
