import { useEffect, useRef, useState } from "preact/hooks";
import { Section } from "../parts/Sheet";
import { LEAVE } from "./leave";

export function TerminalSection({ chatId }: { chatId: string }) {
  const [open, setOpen] = useState(false);
  const [reader, setReader] = useState(false);
  const toggle = useRef<HTMLButtonElement>(null);
  useEffect(() => {
    const receive = ({ origin, data }: MessageEvent) => {
      if (origin === location.origin && data === LEAVE) toggle.current?.focus();
    };
    addEventListener("message", receive);
    return () => removeEventListener("message", receive);
  }, []);

  return (
    <Section
      title="Terminal"
      hint={`A shell in this chat's sandbox.${open ? " Shift+Tab moves the keyboard out of it." : ""}`}
      actions={
        <button ref={toggle} type="button" onClick={() => setOpen(!open)}>
          {open ? "Close the terminal" : "Open a terminal"}
        </button>
      }
    >
      {open ? (
        <iframe
          class="files-terminal"
          title="Terminal"
          src={`/terminal?chat=${encodeURIComponent(chatId)}&reader=${reader}`}
          onLoad={(event) => event.currentTarget.scrollIntoView({ block: "nearest" })}
        />
      ) : (
        <label class="tick hint">
          <input type="checkbox" checked={reader} onChange={() => setReader(!reader)} />
          Open it for a screen reader
        </label>
      )}
    </Section>
  );
}
