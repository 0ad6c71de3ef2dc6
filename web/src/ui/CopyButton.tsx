import { useEffect, useState } from "preact/hooks";
import { copy } from "./clipboard";
import { IconButton } from "./Icon";

export function CopyButton({ text, label }: { text: string; label: string }) {
  const [outcome, setOutcome] = useState("");
  useEffect(() => {
    if (!outcome) return;
    const timer = setTimeout(() => setOutcome(""), 2000);
    return () => clearTimeout(timer);
  }, [outcome]);

  return (
    <IconButton
      icon={outcome === "Copied" ? "check" : "copy"}
      label={outcome || label}
      onClick={async () => setOutcome((await copy(text)) ? "Copied" : "Could not copy")}
    />
  );
}
